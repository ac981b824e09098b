"""Files, folders, buckets, databases, frames and matrices, each opened as a `Table`."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from recsmith.errors import DataError, RecsmithError, TooLargeError, first_line
from recsmith.io import databases
from recsmith.io.options import ReadOptions
from recsmith.io.sources.folders import path_table
from recsmith.io.sources.frames import arrow_table, frame_table, matrix_table, with_written_dates
from recsmith.io.sources.query import query_table
from recsmith.io.table import Header, Table
from recsmith.runtime.files import is_database, is_remote, locate, os_cause
from recsmith.runtime.urls import Url, redact


@dataclass(frozen=True)
class Selection:
    """A source under `options.sql`. The other options say how numbers and dates are written."""

    source: Any
    options: ReadOptions


def open_table(
    source: Any, header: Header = None, hints: Collection[str] = (), threads: int = 1
) -> Table:
    """`hints` are column names that help to find a header."""
    source = locate(source)
    if isinstance(source, Selection):
        return _selected(locate(source.source), source.options, header, hints, threads)
    if is_database(source):
        return _database_table(source)
    if isinstance(source, Path) or is_remote(source):
        return path_table(source, header, hints, threads)
    if isinstance(source, Mapping):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if hasattr(source, "__arrow_c_stream__"):
        return arrow_table(pa.table(source))
    if hasattr(source, "tocoo"):
        return matrix_table(source)
    raise DataError(
        f"Cannot read a {type(source).__name__}; pass a path, a URL, a data frame or a SciPy "
        "sparse matrix."
    )


@contextmanager
def reading(source: Any) -> Iterator[None]:
    """Report what goes wrong in a library's reader as an error about `source`."""
    place = locate(source)
    name = redact(str(place)) if isinstance(place, Path | Url) else "the data"
    try:
        yield
    except RecsmithError:
        raise
    except MemoryError as error:
        raise TooLargeError(f"{name} does not fit in memory; read a part of it.") from error
    except (OSError, ValueError, RecursionError, pa.ArrowException, zipfile.BadZipFile) as error:
        cause = os_cause(error) if isinstance(error, OSError) else first_line(error)
        check = "the URL and the credentials" if is_remote(place) else "the path and the file"
        raise DataError(f"Cannot read {name} ({cause}); check {check}.") from (
            error if name == str(place) or name == "the data" else None  # it quotes the password
        )


def _database_table(url: Url, sql: str | None = None) -> Table:
    rows = databases.read(url, sql)
    return with_written_dates(rows) if url.scheme == "sqlite" else arrow_table(rows)


def _selected(
    source: Any, options: ReadOptions, header: Header, hints: Collection[str], threads: int
) -> Table:
    if is_database(source):
        return _database_table(source, options.sql)

    def open_joined(name: str) -> Table:
        with reading(name):
            table = open_table(name, hints=["id"], threads=threads)
            loaded = table.load(table.names)
            loaded.require_every_row(redact(name))
            return replace(table, load=lambda wanted, types=None: loaded)

    return query_table(open_table(source, header, hints, threads), options, open_joined)
