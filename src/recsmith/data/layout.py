"""Finding the table in the first rows of a sheet or a text file: its header, width and start."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from recsmith.data.columns import is_usual, plain
from recsmith.errors import DataError

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class Layout:
    names: list[str]
    start: int  # the first row of data
    guesses: dict[str, str]


def find_layout(
    sample: Sequence[Sequence[str]], header: bool | None, hints: Collection[str]
) -> Layout:
    """`hints` are names that the header is expected to hold, beside the usual ones."""
    rows = [[cell.strip() for cell in row] for row in sample]
    if not any(map(any, rows)):
        raise DataError("The file is empty; it needs a row for each event.")
    width = _most_common([len(row) for row in rows if any(row)])
    first = None if header is False else named_header(rows, hints)
    if first is None:
        first = _first_full_row(rows)
        if not (header if header is not None else _differs(rows[first], rows[first + 1 :])):
            names = [str(number + 1) for number in range(width)]
            return Layout(names, first, _guess_roles(names, rows[first:]))
    names = _distinct([*rows[first], *[""] * (width - len(rows[first]))])
    return Layout(names, first + 1, {})


def named_header(rows: Sequence[Sequence[str]], hints: Collection[str]) -> int | None:
    """The top row with the most known names, if it has two or is the first full row."""
    wanted = {plain(hint) for hint in hints if not hint.isdecimal()}
    known = [
        len({cell for cell in row if is_usual(cell) or plain(cell) in wanted})
        for row in rows[:MOST_TITLE_ROWS]
    ]
    best = known.index(max(known))
    return best if known[best] > 1 or (known[best] == 1 and best == _first_full_row(rows)) else None


def _first_full_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is not a title: it is about as full as the rows of the table."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = _most_common([count for count in filled if count] or [0])
    return next(at for at, count in enumerate(filled) if count >= min(usual, max(2, usual - 1)))


def _most_common(numbers: list[int]) -> int:
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number))


def _differs(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row without known names looks like a header and not like the rows below."""
    for at, cell in enumerate(row):
        column = {other[at] for other in below if at < len(other)}
        if cell and (
            cell in column or _shape(cell) in {_shape(c) for c in column if re.search(r"\d", c)}
        ):
            return False
    return not all(re.search(r"\d", cell) for cell in row if cell) or row == list(
        map(str, range(len(row)))
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for number, name in enumerate(names, 1):
        seen[name] += 1
        distinct.append(name if name and seen[name] == 1 else f"{name or 'column'} ({number})")
    return distinct


def _guess_roles(names: list[str], rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """User and item come first; a rating and a time are known by their values."""
    guesses = dict(zip(("user", "item"), names, strict=False))
    patterns = {
        "rating": r"(10|-?\d)([.,]\d+)?",
        "time": r"\d{8,19}([.,]\d+)?|.*\d[-/. ]\w+[-/., ]+\d.*",
    }
    for at, name in enumerate(names[2:], 2):
        cells = [row[at] for row in rows if at < len(row) and row[at]]
        for role, pattern in patterns.items():
            if sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > 0.95 * len(cells):
                guesses.setdefault(role, name)
    return guesses
