"""What reading did with every row."""

from dataclasses import dataclass, field
from typing import Any, TypedDict


class ColumnFormat(TypedDict, total=False):
    """What reading decided about a column. A reader falls back on these, and notes its own."""

    day_first: bool
    decimal: str
    unit: str  # of times that are numbers, other than Unix times
    verbatim: bool  # whether the ID 1.0 differs from 1
    gaps: tuple[str, ...]  # the IDs that stand for no user or item
    keys: tuple[str, ...]  # the column of these IDs in each table of items or users
    width: int  # to which a table's IDs of digits are padded with zeros, or stripped of them
    unrated: float  # the rating that means "not rated"
    optional: bool  # whether a row with no rating is an event


@dataclass(frozen=True)
class ReadReport:
    """`rows` is the number kept plus the sum of `dropped`, which counts rows by reason.

    `options` are those that were given, and `source` is the path, if it was read from one.
    `formats` are by role, or by "where" and the name of a column that only a condition uses.
    `layout` is the shape that the log had, and `separator` what parted the items in a cell.
    """

    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    min_rating: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    source: str | None = None
    formats: dict[str, ColumnFormat] = field(default_factory=dict)
    unused: tuple[str, ...] = ()  # columns that were not read, but in histories would be
    layout: str = "events"
    separator: str | None = None

    @property
    def kept(self) -> int:
        return self.rows - sum(self.dropped.values())

    @property
    def is_headerless(self) -> bool:
        return bool(self.columns) and all(name.isdecimal() for name in self.columns.values())

    def describe_columns(self) -> str:
        notes = {key: _describe(form) for key, form in self.formats.items()}
        roles = [f"{role} = {name!r}{notes.pop(role, '')}" for role, name in self.columns.items()]
        layout = [] if self.layout == "events" else [f"layout = {self.layout}"]
        return ", ".join([*layout, *roles, *(key + note for key, note in notes.items() if note)])

    def describe_dropped(self) -> str:
        return "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())


def _describe(form: ColumnFormat) -> str:
    notes = [
        "day_first" in form and ("day first" if form["day_first"] else "month first"),
        form.get("decimal") == "," and "decimal comma",
        "unit" in form and f"taken as {form['unit']}",
        form.get("verbatim") and "1.0 kept as written",
        form.get("gaps") and f"without {' and '.join(map(repr, form['gaps']))}",
        "keys" in form and f"the table's {' and '.join(map(repr, form['keys']))}",
        "width" in form and "matched without leading zeros",
        "unrated" in form and f"{form['unrated']:g} is not rated",
        form.get("optional") and "may be empty",
    ]
    said = ", ".join(note for note in notes if isinstance(note, str))
    return said and f" ({said})"
