"""From a source to `Interactions`: its rows, thinned as asked, and its tables."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from recsmith.data.catalogue import Catalogue
from recsmith.data.interactions import Interactions
from recsmith.data.report import ReadReport
from recsmith.errors import DataError
from recsmith.io import databases
from recsmith.io.catalogue import read_catalogue, without_stray_rows
from recsmith.io.events import read_events
from recsmith.io.keys import Keys
from recsmith.io.kinds import described, given_kinds
from recsmith.io.options import ReadOptions
from recsmith.io.sources import Selection, reading
from recsmith.runtime.files import describe_source, is_database, locate
from recsmith.runtime.options import log, require_count, require_known
from recsmith.runtime.threads import thread_count
from recsmith.runtime.urls import redact


def read(source: Any, *, threads: int | None = None, **options: Any) -> Interactions:
    """Read a log of interactions, with one row for each event.

    Args:
        source: A path (delimited text, Parquet, a sheet, JSON, a Delta table or a glob), a URL
            (`s3://`, `postgresql://` or `sqlite:///`), a pandas, Polars or Arrow frame, a dict
            of columns, or a SciPy sparse matrix of users x items.
        threads: CPU threads; all by default.
        **options: The fields of `ReadOptions`, such as `user_col`, `basket_col`, `where`,
            `sql`, `min_rating` and `items`. Columns with usual names need none.

    Returns:
        The events and their IDs. Its `report` says which columns were used, and why rows were
        dropped.

    Raises:
        DataError: The source cannot be read, could be read in two ways, or leaves no event.
        SettingError: An option is unknown, or has a value that it cannot take.
        TooLargeError: The source does not fit in memory.

    Example:
        >>> import recsmith as rs
        >>> data = rs.read({"user": [1, 1, 2], "item": ["tea", "jam", "tea"]})
        >>> data.shape, len(data)
        ((2, 2), 3)
    """
    require_known(options, ReadOptions)
    return read_with(source, ReadOptions(**options), threads=threads)


def as_interactions(source: Any, threads: int | None = None) -> Interactions:
    return source if isinstance(source, Interactions) else read(source, threads=threads)


def read_with(
    source: Any, options: ReadOptions, earlier: ReadReport | None = None, threads: int | None = None
) -> Interactions:
    """The `earlier` report of a first file settles the columns, formats and lowest rating."""
    data, keys = read_rows(source, options, earlier, threads)
    report = data.report
    if report.rows == 0 and (options.sql or is_database(locate(source))):
        raise DataError("The table or the query gives no rows; the data needs one for each event.")
    if report.rows == 0:
        raise DataError("No rows are there below the header; the data needs a row for each event.")
    if len(data) == 0:
        raise DataError(
            f"No rows are left: all {report.rows:,} were dropped ({report.describe_dropped()}); "
            "relax the filters or check the data."
        )
    return _with_tables(data, keys, options)


def read_rows(
    source: Any, options: ReadOptions, earlier: ReadReport | None, threads: int | None = None
) -> tuple[Interactions, dict[str, Keys]]:
    """The log, which may turn out to have no event, and the tables that it is yet to get."""
    if threads is not None:
        require_count("threads", threads)
    if earlier and _is_of_another_source(options.sql, earlier, locate(source)):
        options = replace(options, sql=None)
    with reading(source):
        selected = Selection(source, options) if options.sql else source
        data, keys = read_events(selected, options, earlier, thread_count(threads))
    pa.default_memory_pool().release_unused()
    if options.min_per_user > 0 or options.min_per_item > 0:
        data = _core(data, options)
    shown = replace(options, sql=options.sql and redact(options.sql))
    report = replace(data.report, options=shown.given(), source=describe_source(source))
    log.info("Columns: %s.", report.describe_columns())
    if report.dropped and report.kept + len(data.dislikes):
        log.warning(
            "Kept %s of %s rows. Dropped: %s.",
            f"{report.kept:,}",
            f"{report.rows:,}",
            report.describe_dropped(),
        )
    return replace(data, report=report), keys


def _is_of_another_source(sql: str | None, first: ReadReport, source: Any) -> bool:
    """A first source's query over the tables of its database says nothing of a later file or table.

    Run again, it would give a test set that is the training log.
    """
    if not sql or redact(sql) != first.options.get("sql") or databases.uses_log(sql):
        return False
    return not is_database(source) or databases.names_rows(source)


def _core(data: Interactions, options: ReadOptions) -> Interactions:
    core = data.core(options.min_per_user, options.min_per_item)
    if len(core) == len(data):
        return core
    dropped = {
        **data.report.dropped,
        "below --min-per-user or --min-per-item": len(data) - len(core),
    }
    return replace(core, report=replace(data.report, dropped=dropped))


def _with_tables(data: Interactions, keys: dict[str, Keys], options: ReadOptions) -> Interactions:
    kinds = given_kinds(options.kinds)
    tables = {
        role: _table(data, each.listings, role, kinds) if each.sources else None
        for role, each in keys.items()
    }
    items, users = described(tables, options)
    # The log's own titles are no features: a split's models would learn the test's items from them.
    return replace(data, catalogue=items or data.catalogue, people=users)


def _table(data: Interactions, source: Any, role: str, kinds: dict[str, str]) -> Catalogue:
    ids, column = data.items if role == "item" else data.users, data.report.columns[role]
    table = read_catalogue(source, role, column, kinds, data.report.formats.get(role, {}))
    missing = int((table.ids.locate(ids) < 0).sum())
    if missing == len(ids):
        raise DataError(
            f"The {role}s table lists none of the log's {role}s, such as {ids.values[0]}; "
            f"name its ID column {column!r}."
        )
    if missing:
        log.warning("%s of the log's %ss are not in the %ss table.", f"{missing:,}", role, role)
    return without_stray_rows(table, ids)
