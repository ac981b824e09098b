"""Tables in SQLite and PostgreSQL: which rows a URL names, and replacing a table."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from recsmith.errors import DataError, RecsmithError, SettingError, StoreError, suggest
from recsmith.io import columns
from recsmith.io.databases.base import Database, quoted
from recsmith.io.databases.postgres import Postgres
from recsmith.io.databases.sqlite import SQLite
from recsmith.runtime.files import sqlite_file
from recsmith.runtime.urls import Url

MAX_LISTED = 30
# A table of lists has one of these, and a log does not.
LIST_COLUMNS = {"rank", "contribution"}


def uses_log(sql: str) -> bool:
    """Whether a query reads the table `log`, as far as can be told without a parser."""
    bare = re.sub(r"'[^']*'|--.*", "", sql)
    return re.search(r"(?i)(?<![\w.])log\b(?!\s*[(.])", bare) is not None


def names_rows(url: Url) -> bool:
    return url.get("table") is not None or url.get("query") is not None


def read(url: Url, sql: str | None = None) -> pa.Table:
    """The result of `sql`, in which the URL's own or only table is `log`, or else that table."""
    if url.get("table") is not None and url.get("query") is not None:
        raise SettingError(f"{url} names both a table and a query; leave one out.")
    with _connected(url, write=False) as database:
        if sql and not names_rows(url) and not (uses_log(sql) and len(database.tables()) == 1):
            return database.select(_bare(sql))
        named = _bare(query) if (query := url.get("query")) else _whole_table(database, url)
        if not sql:
            return database.select(named)
        if not uses_log(sql):
            raise DataError(
                "The query does not read what the URL names, which is the table log; write FROM "
                "log, or leave out ?table=."
            )
        return database.select(f"WITH log AS ({named}) SELECT * FROM ({_bare(sql)}) AS selected")


def check_target(url: Url) -> None:
    """Refuse, before any work, a table that `replace_table` would not write."""
    if not (name := url.get("table")) or "\0" in name:
        raise SettingError(f"Name the table to write in {url}, with --table NAME.")
    if url.scheme == "sqlite" and not sqlite_file(url).exists():
        return
    with _connected(url, write=True) as database:
        names = database.columns_if_filled(name)
    is_log = columns.usual(names, "user") and columns.usual(names, "item")
    if is_log and not LIST_COLUMNS & set(map(str.lower, names)):
        raise StoreError(
            f"The table {name!r} holds users and items with no rank, so it may be a log; "
            "name another table, or empty it first."
        )


def replace_table(url: Url, rows: pa.Table) -> None:
    """In one transaction: readers find the old rows or the new, and a failure leaves the old."""
    with _connected(url, write=True) as database:
        database.replace(str(url.get("table")), rows)


@contextmanager
def _connected(url: Url, write: bool) -> Iterator[Database]:
    kind: type[Database] = SQLite if url.scheme == "sqlite" else Postgres
    failures, database = kind.failures(), None
    try:
        with closing(database := kind(url, write)):
            yield database
    except (RecsmithError, MemoryError):
        raise
    except failures as error:
        cause = url.redact(kind.cause(error)).splitlines()[0][:300].rstrip(".")
        if database is None:
            problem = f"Cannot connect to {url} ({cause}); {kind.ADVICE}."
        elif write:
            problem = f"Cannot write {url} ({cause}); the table is as it was."
        else:
            problem = f"Cannot read {url} ({cause}); check the query and the connection."
        # The driver's own error may quote the password.
        raise (StoreError if write else DataError)(problem) from None


def _whole_table(database: Database, url: Url) -> str:
    """The query for the table that the URL names, or else for the only one."""
    tables, name = database.tables(), url.get("table")
    if not tables:
        raise DataError(f"{url} has no table that can be read; check the database's name.")
    if name is None:
        found = list(tables)
    else:
        spellings = {each: (each, ".".join(parts)) for each, parts in tables.items()}
        found = [each for each in tables if name in spellings[each]] or [
            each for each in tables if name.lower() in map(str.lower, spellings[each])
        ]
    if len(found) == 1:
        return f"SELECT * FROM {quoted(*tables[found[0]])}"
    listed = sorted(tables)[:MAX_LISTED]
    listed += [f"and {len(tables) - MAX_LISTED:,} more"] * (len(tables) > MAX_LISTED)
    if name is not None:
        raise DataError(
            f"{url.with_parameters(table=None)} has no table {name!r}; {suggest(name, listed)}"
        )
    raise DataError(
        f"{url} has several tables ({', '.join(listed)}); add ?table=NAME to the URL, or select "
        "the log with --sql."
    )


def _bare(sql: str) -> str:
    """Fit to stand in brackets: with no final semicolon, and with a last comment ended."""
    return re.sub(r"""(;\s*)+(--[^\n'"]*\s*)?\Z""", "", sql) + "\n"
