"""What reading did with every row."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ReadReport:
    """`rows` is the number kept plus the sum of `dropped`, which counts rows by reason.

    `options` are those that were given, and `source` is the path, if it was read from one.
    """

    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    min_rating: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    source: str | None = None

    @property
    def kept(self) -> int:
        return self.rows - sum(self.dropped.values())

    def describe_columns(self) -> str:
        return ", ".join(f"{role} = {name!r}" for role, name in self.columns.items())

    def describe_dropped(self) -> str:
        return "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
