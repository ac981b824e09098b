"""What every source is turned into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class Columns:
    """Loaded columns. `pop` hands each over once, so that its memory is freed as work goes on."""

    pop: Callable[[str], pa.ChunkedArray]
    unreadable: dict[str, int] = field(default_factory=dict)  # rows left out, by reason

    @staticmethod
    def of(table: pa.Table, unreadable: dict[str, int] | None = None) -> "Columns":
        return Columns(
            dict(zip(table.column_names, table.columns, strict=True)).pop, unreadable or {}
        )


@dataclass(frozen=True)
class Table:
    """Named columns that are loaded on demand.

    `typed` is False where all cells are text as someone typed or exported it. `guesses` gives
    roles to the columns of a table that has no header.
    """

    names: list[str]
    load: Callable[[Sequence[str]], Columns]
    typed: bool = True
    guesses: dict[str, str] = field(default_factory=dict)
