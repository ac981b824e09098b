"""SQLite, through Python's own driver.

ADBC's fixes a column's type by its first rows, and fails at a late text or after leading NULLs.
"""

import json
import re
import sqlite3
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from recsmith.data.ids import id_text
from recsmith.io.databases.base import Database, quoted, require_distinct
from recsmith.runtime.files import sqlite_file
from recsmith.runtime.urls import Url

BATCH_ROWS = 1 << 15
LOCK_SECONDS = 30
KINDS = {"INTEGER": "(?i)INT|BOOL", "TEXT": "(?i)CHAR|CLOB|TEXT", "REAL": "(?i)REAL|FLOA|DOUB"}


class SQLite(Database):
    ADVICE = "check the path, which after sqlite:/// is relative unless it starts with a slash"

    def __init__(self, url: Url, write: bool) -> None:
        address = f"{sqlite_file(url).as_uri()}?mode={'rwc' if write else 'ro'}"
        self.connection = sqlite3.connect(address, LOCK_SECONDS, isolation_level=None, uri=True)

    @staticmethod
    def failures() -> tuple[type[Exception], ...]:
        return sqlite3.Error, OverflowError

    def close(self) -> None:
        self.connection.close()

    def tables(self) -> dict[str, tuple[str, str]]:
        found = self.connection.execute(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*'"
        )
        return {name: ("main", name) for (name,) in found}

    def select(self, sql: str) -> pa.Table:
        # In brackets it can only select. A read-only connection would still run VACUUM INTO.
        self.connection.execute(f"SELECT * FROM ({sql}) LIMIT 0")
        cursor = self.connection.execute(sql)
        require_distinct(names := [each[0] for each in cursor.description])
        batches = [
            [_array(cells) for cells in zip(*rows, strict=True)]
            for rows in iter(lambda: cursor.fetchmany(BATCH_ROWS), [])
        ]
        return pa.table([_column([b[at] for b in batches]) for at in range(len(names))], names)

    def columns_if_filled(self, name: str) -> list[str]:
        names = list(self._columns(name))
        is_filled = names and self.connection.execute(f"SELECT 1 FROM {quoted(name)}").fetchone()
        return names if is_filled else []

    def replace(self, name: str, rows: pa.Table) -> None:
        run, table = self.connection.execute, quoted(name)
        kinds = {each.name: _declared(each.type) for each in rows.schema}
        run("BEGIN IMMEDIATE")
        if self._columns(name).items() >= kinds.items():  # its indexes and triggers stay
            run(f"DELETE FROM {table}")
        else:
            run(f"DROP TABLE IF EXISTS {table}")
            run(f"CREATE TABLE {table} ({', '.join(f'{quoted(n)} {k}' for n, k in kinds.items())})")
        names, marks = ", ".join(map(quoted, kinds)), ", ".join("?" * len(kinds))
        self.connection.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", _rows(rows))
        run("COMMIT")

    def _columns(self, name: str) -> dict[str, str]:
        """The kind of values that each column keeps, by its declared type."""
        found = self.connection.execute("SELECT name, type FROM pragma_table_info(?)", [name])
        return {
            column: next((k for k, words in KINDS.items() if re.search(words, declared)), "")
            for column, declared in found
        }


def _array(cells: tuple[Any, ...]) -> pa.Array:
    """Any cell may have any type."""
    try:
        return pa.array(cells)
    except pa.ArrowException:
        return _texts(cells)


def _texts(cells: Any) -> pa.Array:
    return pa.array([None if cell is None else id_text(cell) for cell in cells], pa.string())


def _column(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()} or {pa.string()}
    if len(kinds) == 1 or kinds == {pa.int64(), pa.float64()}:
        kind = pa.float64() if len(kinds) > 1 else kinds.pop()
        try:
            return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
        except pa.ArrowInvalid:  # integers that a float would round
            pass
    return pa.chunked_array([_texts(chunk.to_pylist()) for chunk in chunks])


def _declared(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return "INTEGER"
    return "REAL" if pa.types.is_floating(kind) else "TEXT"


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Lists are written as JSON."""
    for batch in table.to_batches(BATCH_ROWS):
        cells = [
            map(json.dumps, column.to_pylist())
            if pa.types.is_nested(column.type)
            else column.to_pylist()
            for column in batch.columns
        ]
        yield from zip(*cells, strict=True)
