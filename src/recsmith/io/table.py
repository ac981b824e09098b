"""What every source is turned into."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from recsmith.errors import DataError


@dataclass(frozen=True)
class Columns:
    """Loaded columns. `pop` hands each over once, so that its memory is freed as work goes on."""

    pop: Callable[[str], pa.ChunkedArray]
    unreadable: dict[str, int] = field(default_factory=dict)  # rows left out, by reason

    def require_every_row(self, table: str) -> None:
        if broken := sum(self.unreadable.values()):
            raise DataError(f"{broken:,} rows of {table} have too many cells; correct them.")

    @staticmethod
    def of(table: pa.Table, unreadable: dict[str, int] | None = None) -> "Columns":
        return Columns(
            dict(zip(table.column_names, table.columns, strict=True)).pop, unreadable or {}
        )


class Loader(Protocol):
    def __call__(self, wanted: Sequence[str], /, numeric: Collection[str] = ()) -> Columns:
        """Text that is only ever read as numbers is named in `numeric`, and may come parsed."""


def by_column(column: Callable[[str], pa.ChunkedArray]) -> Loader:
    """For a source that can give each column on its own."""
    return lambda wanted, numeric=(): Columns(column)


@dataclass(frozen=True)
class Table:
    """Named columns that are loaded on demand.

    `typed` is False where all cells are text as someone typed or exported it. `guesses` gives
    roles to the columns of a table that has no header. `dated` are the columns whose type is a
    date or a time.
    """

    names: list[str]
    load: Loader
    typed: bool = True
    guesses: dict[str, str] = field(default_factory=dict)
    dated: list[str] = field(default_factory=list)


def dated_fields(schema: pa.Schema) -> list[str]:
    return [f.name for f in schema if pa.types.is_timestamp(f.type) or pa.types.is_date(f.type)]
