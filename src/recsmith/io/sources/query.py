"""A query over files and frames, in DuckDB.

Our own readers open every table, also those that the query names by a path. DuckDB's would merge
007 with 7, could drop rows, and download an extension for a URL or a sheet.
"""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.errors import DataError, first_line
from recsmith.io import columns
from recsmith.io.cells import GAP_MARKS, read_numbers, tidy_text
from recsmith.io.databases.base import require_distinct
from recsmith.io.options import ReadOptions
from recsmith.io.table import Columns, Table, Types, dated_fields
from recsmith.io.times import read_times
from recsmith.runtime.extras import require_extra
from recsmith.runtime.urls import redact

SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # or it would spill into the current folder
    # The order of a log's rows can matter. So it is the same in every run, and a join keeps it.
    "threads": 1,
    "disabled_optimizers": "join_order,build_side_probe_side",
}
ID_ROLES = ("user", "item", "basket")
INTEGER = r"0|-?[1-9]\d{0,17}"
# With no leading zero, and no more digits than a float holds.
DIGITS = r"(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[.,' ]\d{3})+)(?:[.,]\d+)?|[.,]\d+"
NUMBER = rf"[-+(]?[$£€¥]? ?(?:{DIGITS})(?:[eE][-+]\d+)? ?[$£€¥)]?"
DAY = r"\d{1,4}[-/. ]+(?:\d\d?|[A-Za-z]{3,9})[-/., ]+\d{1,4}|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
DATE = rf"(?:{DAY})(?:[T, ]+\d\d?:\d\d.*)?"
MIN_DATE_SHARE = 0.95


@dataclass
class References:
    """What a query names, in lower case but for its tables."""

    tables: set[str] = field(default_factory=set)
    compared: list[set[str]] = field(default_factory=list)  # columns that are tested for equality

    def note(self, node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "BASE_TABLE":
            self.tables.add(node["table_name"])
        if node.get("type") == "COMPARE_EQUAL":
            sides = node["left"], node["right"]
            self.compared.append({n.lower() for s in sides for n in s.get("column_names", [])[-1:]})
        self.compared += [{name.lower()} for name in node.get("using_columns", [])]
        return node


def query_table(log: Table, options: ReadOptions, open_joined: Callable[[str], Table]) -> Table:
    require_extra("sql", "A query over a file")
    import duckdb

    sql = str(options.sql)
    try:
        with duckdb.connect(config=SETTINGS) as connection:
            connection.execute("SET TimeZone = 'UTC'").fetchall()
            found = _references(connection, sql)
            tables = {name: open_joined(name) for name in found.tables if re.search(r"[./]", name)}
            tables["log"], loaded = log, log.load(log.names)
            cells = {
                n: _cells(t, loaded if t is log else t.load(t.names)) for n, t in tables.items()
            }
            texts = {name: cells[name] for name, table in tables.items() if not table.typed}
            typed, spellings = _with_types(texts, found, options)
            for name, rows in (cells | typed).items():
                connection.register(name, rows)
            result = pa.table(connection.sql(sql))
    except duckdb.OutOfMemoryException as error:
        raise MemoryError from error
    except duckdb.Error as error:
        cause = redact(first_line(error))
        advice = f"the table log has the columns {', '.join(map(repr, log.names))}"
        if "VARCHAR" in cause:
            advice = "a column with an ID or a stray cell in it is text, which TRY_CAST converts"
        raise DataError(f"The query failed ({cause}); {advice}.") from None
    return _as_table(result, log, loaded.unreadable, spellings)


def _references(connection: Any, sql: str) -> References:
    kinds = [statement.type.name for statement in connection.extract_statements(sql)]
    if kinds != ["SELECT"]:
        raise DataError("--sql takes one SELECT statement, as 'SELECT * FROM log WHERE price > 0'.")
    [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    json.loads(tree, object_hook=(found := References()).note)
    if "log" not in map(str.lower, found.tables):
        raise DataError("The query does not read the file, which is the table log; write FROM log.")
    return found


def _cells(table: Table, loaded: Columns) -> pa.Table:
    """A blank cell of text is NULL."""
    cells = {name: loaded.pop(name) for name in table.names}
    if not table.typed:
        return pa.table({name: tidy_text(column) for name, column in cells.items()})
    return pa.table(
        {
            name: column.cast(column.type.value_type)
            if pa.types.is_dictionary(column.type)
            else column
            for name, column in cells.items()
        }
    )


def _with_types(
    tables: dict[str, pa.Table], found: References, options: ReadOptions
) -> tuple[dict[str, pa.Table], list[pa.Table]]:
    """Tables of text with the numbers and dates that the query names, and how floats were spelled.

    A column stays text if it is joined to one that does: 7 would otherwise equal '007'.
    """
    sql = str(options.sql).lower().replace('""', '"')
    parsed = {
        (table, name): _parsed(rows[name].unique().drop_null(), name, options)
        for table, rows in tables.items()
        for name in rows.column_names
        if re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", sql)
    }
    textual = {name.lower() for (_, name), values in parsed.items() if values is None}
    textual = textual.union(*(names for names in found.compared if names & textual))
    typed, spellings = dict(tables), []
    for (table, name), values in parsed.items():
        if values is not None and name.lower() not in textual:
            rows = typed[table]
            column = values["value"].take(pc.index_in(rows[name], values["text"]))
            typed[table] = rows.set_column(rows.column_names.index(name), name, column)
            spellings += [values] if pa.types.is_floating(column.type) else []
    return typed, spellings


def _parsed(texts: pa.Array, name: str, options: ReadOptions) -> pa.Table | None:
    """The `value` of each distinct `text`. None where an ID could be lost."""

    def share(pattern: str, among: pa.Array) -> float:
        return pc.mean(pc.match_substring_regex(among, f"^(?:{pattern})$")).as_py() or 0.0

    if share(INTEGER, texts) == 1:
        return pa.table({"text": texts, "value": texts.cast(pa.int64())})
    if any(columns.usual([name], role) for role in ID_ROLES):
        return None
    filled = texts.filter(pc.invert(pc.is_in(pc.utf8_lower(texts), pa.array(GAP_MARKS))))
    if share(DATE, filled) >= MIN_DATE_SHARE:
        seconds = read_times(pa.chunked_array([filled]), name, options.day_first)
        ticks = pa.array(np.round(seconds * 1e6), from_pandas=True).cast(pa.int64())
        return pa.table({"text": filled, "value": ticks.cast(pa.timestamp("us"))})
    if share(NUMBER, filled) == 1:
        numbers = read_numbers(pa.chunked_array([filled]), name, options.decimal)
        has_gaps = len(filled) < len(texts)
        # Whole numbers beside NA, or 1.1 beside 1.10, may be IDs under an unusual name.
        may_be_ids = len(np.unique(numbers)) < len(filled) or (has_gaps and not any(numbers % 1))
        if columns.is_usual(name) or not may_be_ids:
            return pa.table({"text": filled, "value": pa.array(numbers, from_pandas=True)})
    return None


def _as_table(
    result: pa.Table, log: Table, unreadable: dict[str, int], spellings: Collection[pa.Table]
) -> Table:
    """What came from text is text again, so that it is read as it would be without a query."""
    require_distinct(names := result.column_names)

    def column(name: str, as_number: bool) -> pa.ChunkedArray:
        cells = result[name]
        is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
        if log.typed or (as_number and is_number):
            return cells
        for each in spellings if cells.type == pa.float64() else ():
            if (at := pc.index_in(cells, each["value"])).null_count == cells.null_count:
                cells = each["text"].take(at)
                break
        is_plain = pa.types.is_integer(cells.type) or cells.type in (pa.string(), pa.large_string())
        return cells.cast(pa.large_string()).fill_null("") if is_plain else cells

    def load(wanted: Sequence[str], types: Types | None = None) -> Columns:
        numeric = {n for n, kind in (types or {}).items() if pa.types.is_floating(kind)}
        return Columns(lambda name: column(name, name in numeric), unreadable)

    guesses = log.guesses if names == log.names else {}
    dated = list(
        dict.fromkeys([*dated_fields(result.schema), *(n for n in log.dated if n in names)])
    )
    return Table(names, load, log.typed, guesses, dated)
