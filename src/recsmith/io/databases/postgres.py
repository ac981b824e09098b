"""PostgreSQL through ADBC, which streams COPY's binary format into Arrow and back."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsmith.errors import SettingError
from recsmith.io.databases.base import Database, quoted, require_distinct
from recsmith.runtime.extras import require_extra
from recsmith.runtime.urls import Url

CONNECT_SECONDS = "5"
# A server that has vanished is given up after half a minute. A slow query still answers these.
KEEPALIVES = {"keepalives_idle": "15", "keepalives_interval": "5", "keepalives_count": "3"}
LOCK_TIMEOUT = "60s"
MAX_NAME_BYTES = 63
STAGE = "recsmith_new_rows"

NATIVE = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "text", "bytea"}
FINITE = "CASE WHEN isfinite({0}) THEN {0} END"
# How a column is selected, by its type. Any other comes as text, as uuid, enums and jsonb do.
SELECTED = {
    **dict.fromkeys([*NATIVE, *(f"{name}[]" for name in NATIVE)], "{0}"),
    **dict.fromkeys(["date", "timestamp with time zone", "timestamp without time zone"], FINITE),
    "interval": "extract(epoch FROM {0})::float8",
    "money": "{0}::numeric::float8",
    "numeric[]": "{0}::float8[]",
}

TABLES = """
SELECT n.nspname::text, c.relname::text, pg_table_is_visible(c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
"""
VIEW = "SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'v'"
COLUMNS = """
SELECT attname::text, format_type(atttypid, atttypmod), atthasdef OR attidentity <> ''
FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
ORDER BY attnum
"""


class Postgres(Database):
    ADVICE = "check the URL, and give the password in it or in PGPASSWORD"

    def __init__(self, url: Url, write: bool) -> None:
        from adbc_driver_postgresql import dbapi

        timeout = os.getenv("PGCONNECT_TIMEOUT", CONNECT_SECONDS)
        usual = {**KEEPALIVES, "connect_timeout": timeout, "client_encoding": "UTF8"}
        server = url.with_parameters(
            **{**usual, **dict(url.parameters), "table": None, "query": None}
        )
        self.connection = dbapi.connect(replace(server, scheme="postgresql").with_password())
        self.cursor = self.connection.cursor()

    @staticmethod
    def failures() -> tuple[type[Exception], ...]:
        require_extra("postgres", "PostgreSQL")
        from adbc_driver_manager import Error

        return Error, OSError, pa.ArrowException  # the last two from a stream that breaks off

    @staticmethod
    def cause(error: Exception) -> str:
        """The server's own words, or else those of libpq."""
        said = re.split(r"\b(?:ERROR|FATAL): +", str(error), maxsplit=1)[-1]
        return (
            re.sub(r"^(\w+: )?(\[libpq\] )?(Failed to [\w ]+: )?", "", said).strip() or "it failed"
        )

    def close(self) -> None:
        for each in (self.cursor, self.connection):
            with suppress(*self.failures()):  # the connection may be lost already
                each.close()

    def tables(self) -> dict[str, tuple[str, str]]:
        return {
            name if is_visible else f"{schema}.{name}": (schema, name)
            for schema, name, is_visible in self._fetch(TABLES)
        }

    def select(self, sql: str) -> pa.Table:
        self._run("SET TRANSACTION READ ONLY")
        self._run("SET LOCAL synchronize_seqscans = off")  # or a scan may start in the middle
        self.cursor.execute(f"SELECT * FROM ({sql}) AS selected LIMIT 0")
        require_distinct(names := self.cursor.fetch_arrow_table().column_names)
        types = ", ".join(f"pg_typeof(empty.{quoted(name)})::text" for name in names)
        (kinds,) = self._fetch(
            f"SELECT {types} FROM (SELECT) AS one "
            f"LEFT JOIN (SELECT * FROM ({sql}) AS selected LIMIT 0) AS empty ON true"
        )
        cells = map(_selected, names, kinds)
        self.cursor.execute(f"SELECT {', '.join(cells)} FROM ({sql}) AS selected")
        rows = self.cursor.fetch_arrow_table()
        return pa.table(
            [
                _numbers(c) if k == "numeric" else c
                for c, k in zip(rows.columns, kinds, strict=True)
            ],
            names,
        )

    def columns_if_filled(self, name: str) -> list[str]:
        names = list(self._columns(table := self._target(name)))
        return names if names and self._fetch(f"SELECT 1 FROM {table} LIMIT 1") else []

    def replace(self, name: str, rows: pa.Table) -> None:
        """The table itself stays, with its grants, indexes and views.

        DELETE lets readers go on with the old rows. After TRUNCATE they would wait, or find none.
        """
        table, names = self._target(name), ", ".join(map(quoted, rows.column_names))
        self._run(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
        self.cursor.adbc_ingest(STAGE, rows, temporary=True)
        self._fetch(
            "SELECT 1 FROM pg_advisory_xact_lock(hashtext($1))", table
        )  # writers take turns
        if existing := self._columns(table):
            self._run(f"DELETE FROM {table}")
            self._adapt(table, existing, self._columns(STAGE))
        else:
            self._run(f"CREATE TABLE {table} (LIKE {STAGE})")
        kinds = self._columns(table)
        cells = ", ".join(f"{quoted(each)}::{kinds[each][0]}" for each in rows.column_names)
        self._run(f"INSERT INTO {table} ({names}) SELECT {cells} FROM {STAGE}")
        self.connection.commit()

    def _adapt(self, table: str, old: dict[str, Any], new: dict[str, Any]) -> None:
        """Change the columns that do not fit the new rows. Those with defaults fill themselves."""
        changes = [
            f"DROP COLUMN {quoted(name)}"
            for name, (_, has_default) in old.items()
            if name not in new and not has_default
        ]
        for name, (kind, _) in new.items():
            if name not in old:
                changes.append(f"ADD COLUMN {quoted(name)} {kind}")
            elif not self._survives(quoted(name), kind, old[name][0]):
                changes.append(f"ALTER COLUMN {quoted(name)} TYPE {kind} USING NULL")
        if changes:
            self._run(f"ALTER TABLE {table} {', '.join(changes)}")

    def _survives(self, column: str, kind: str, stored_as: str) -> bool:
        """Whether the new values would come back as they are. As an integer, '007' would not."""
        is_rounded = kind in ("real", "double precision") and stored_as.startswith(
            ("numeric", "real")
        )
        if kind == stored_as or is_rounded:
            return True
        self._run("SAVEPOINT probe")
        try:
            changed = f"{column}::{stored_as}::{kind} IS DISTINCT FROM {column}"
            return not self._fetch(f"SELECT 1 FROM {STAGE} WHERE {changed} LIMIT 1")
        except self.failures():
            self._run("ROLLBACK TO probe")
            return False

    def _target(self, name: str) -> str:
        """A dot divides the name only after that of a schema."""
        schema, _, rest = name.partition(".")
        has_schema = rest and self._fetch("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema)
        parts = (schema, rest) if has_schema else (name,)
        if len(parts[-1].encode()) > MAX_NAME_BYTES:  # the server would cut it, and hit another
            raise SettingError(f"A table's name has at most {MAX_NAME_BYTES} bytes; shorten it.")
        if self._fetch(VIEW, table := quoted(*parts)):  # DELETE would reach the table behind it
            raise SettingError(f"{name!r} is a view; name a table.")
        return table

    def _columns(self, table: str) -> dict[str, tuple[str, bool]]:
        """The type of each, and whether it has a default."""
        return {name: (kind, default) for name, kind, default in self._fetch(COLUMNS, table)}

    def _run(self, sql: str) -> None:
        self.cursor.execute(sql)  # executescript would commit

    def _fetch(self, sql: str, *parameters: str) -> list[Any]:
        self.cursor.execute(sql, parameters or None)
        return list(self.cursor.fetchall())


def _selected(name: str, kind: str) -> str:
    as_text = "{0}::text[]" if kind.endswith("[]") else "{0}::text"
    return SELECTED.get(kind, as_text).format(quoted(name))


def _numbers(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """A numeric column as integers or floats. Whole numbers too long for either are IDs."""
    coded = texts.dictionary_encode()
    if coded.num_chunks == 0:
        return pa.chunked_array([], pa.int64())
    values = pc.replace_substring_regex(coded.chunk(0).dictionary, r"\.0+$", "")
    try:
        values = values.cast(pa.int64())
    except pa.ArrowInvalid:
        if pc.any(pc.match_substring_regex(values, r"[^-\d]")).as_py():
            values = values.cast(pa.float64())
    return pa.chunked_array([values.take(chunk.indices) for chunk in coded.chunks])
