"""What every source is turned into, and where the table lies in a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import pyarrow as pa

from recsmith.errors import DataError
from recsmith.io.columns import NOUNS, NUMBERED, is_usual, plain, usual

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 30
# A sample of a whole table is this many runs of this many rows.
RUNS, RUN_ROWS = 32, 128
BLOCK_HEAD = re.compile(r"\w*\d:")
# What programs call columns that have no names, such as column_1, _c0, f0 and V1.
NUMBERING = re.compile(r"(?i)(column_?|col_?|_c|f|v|x)?(\d+)")

# Whether the first row names the columns. With "named", only known names make it a header.
Header = bool | Literal["named"] | None
Types = Mapping[str, pa.DataType]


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
    def __call__(self, wanted: Sequence[str], /, types: Types | None = None) -> Columns:
        """Text may come parsed as these `types` of numbers, where that loses nothing."""


def by_column(
    column: Callable[[str], pa.ChunkedArray], unreadable: dict[str, int] | None = None
) -> Loader:
    """For a source that can give each column on its own."""
    return lambda wanted, types=None: Columns(column, unreadable or {})


@dataclass(frozen=True)
class Table:
    """Named columns that are loaded on demand.

    `typed` is False where all cells are text as someone typed or exported it. `guesses` gives
    roles to the columns of a table that has no header. `dated` are the columns whose type is a
    date or a time. Delimited text has no cheap column, and so gives a `sample` of all of them.
    It also gives its `rows` as lists, however long they are.
    """

    names: list[str]
    load: Loader
    typed: bool = True
    guesses: dict[str, str] = field(default_factory=dict)
    dated: list[str] = field(default_factory=list)
    sample: Callable[[], Columns] | None = None
    rows: Callable[[], pa.Array] | None = None


def without_numbering(table: Table) -> Table:
    """A table whose names only number its columns is one without a header."""
    if table.guesses or len(table.names) < 2 or not _is_numbering(table.names):
        return table
    names = table.names[is_nameless(table.names[0]) :]
    loaded, bare = table.load(names), _bare(len(names), 0)
    own = dict(zip(bare.names, names, strict=True))
    load = by_column(lambda name: loaded.pop(own[name]), loaded.unreadable)
    return Table(bare.names, load, table.typed, bare.guesses)


def is_nameless(name: str) -> bool:
    """As is the index that pandas writes."""
    return bool(re.fullmatch(r"|column \(\d+\)|Unnamed: \d+", name))


def dated_fields(schema: pa.Schema) -> list[str]:
    return [f.name for f in schema if pa.types.is_timestamp(f.type) or pa.types.is_date(f.type)]


@dataclass(frozen=True)
class Layout:
    """Where the table lies among the rows of a sheet or a text file."""

    names: list[str]
    start: int  # the first row of data
    guesses: dict[str, str]


def find_layout(sample: Sequence[Sequence[str]], header: Header, hints: Collection[str]) -> Layout:
    """`hints` are names that the header is expected to hold, beside the usual ones."""
    rows = [[cell.strip() for cell in row] for row in sample]
    if not any(map(any, rows)):
        raise DataError("The file is empty; it needs a row for each event.")
    if header is None and (layout := _list_layout(rows, hints)):
        return layout
    width = _most_common([len(row) for row in rows if any(row)])
    first = None if header is False else named_header(rows, hints, alone=header != "named")
    if header is not False and _numbers_columns(rows):
        first = 0
    if header is not True and first is None:
        start = _below_titles(rows)
        if BLOCK_HEAD.fullmatch("".join(rows[start])):
            return _bare(width, start)
        if are_lists(rows[start:]):
            return _bare(max(map(len, rows)), start)
    if first is None:
        first = _first_full_row(rows)
        if header is None:
            header = _heads_matrix(rows[first:]) or _differs(rows[first], rows[first + 1 :])
        if header is not True:
            return _bare(width, first)
    names = _distinct([*rows[first], *[""] * (width - len(rows[first]))])
    return Layout(names, first + 1, {})


def _bare(width: int, start: int) -> Layout:
    names = [str(number + 1) for number in range(width)]
    return Layout(names, start, dict(zip(("user", "item"), names, strict=False)))


def _numbers_columns(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is a header such as 0, 1, 2, 3 or Item 1, Item 2, Item 3."""
    top, below = rows[0], {cell for row in rows[1:] for cell in row}
    if sum(bool(NUMBERED.fullmatch(plain(cell))) for cell in set(top) - below) > 2:
        return len(top) == max(map(len, rows)) and not any(map(NUMBERED.match, map(plain, below)))
    is_numbering = len(top) > 2 and len(top) == max(map(len, rows)) and _is_numbering(top)
    # 0, 1, 2 may also be the first of the ratings of the user 0.
    return is_numbering and (len(top) > 3 or all(row[:1] != top[:1] for row in rows[1:]))


def _below_titles(rows: Sequence[Sequence[str]]) -> int:
    """Where rows of any length start: after short ones and a blank one, or after Excel's sep=."""
    filled = [sum(map(bool, row)) for row in rows[:5]]
    if 0 in filled[:-1] and max(filled[: filled.index(0)], default=0) <= 2:
        return filled.index(0) + 1
    return int(len(rows) > 1 and "".join(rows[0]).startswith("sep="))


def are_lists(rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows list any number of items, so that a column has no meaning of its own."""
    lists = [cells for row in rows if (cells := [cell for cell in row if cell])]
    second, third = ([cells[at] for cells in lists if len(cells) > at] for at in (1, 2))
    shared = set(second) & set(third)
    is_one_pool = len(shared) > 10 and all(
        sum(map(shared.__contains__, each)) > len(each) / 4 for each in (second, third)
    )
    if n_gapped := sum(any(row[sum(map(bool, row)) :]) for row in rows):  # lists seldom have gaps
        return is_one_pool and n_gapped < len(rows) / 20
    lengths = Counter(map(len, lists))
    if len(lengths) > 2 and max(lengths.values()) < 0.75 * len(lists) and max(lengths) > 5:
        return len({cell for cells in lists for cell in cells[1:]}) > max(lengths)
    # Two columns of numbers may share their values by chance, as items and counts do.
    are_words = not any(cell.isdecimal() for cell in shared)
    are_long = all(len(set(cells[1:])) >= len(cells) - 1 > 2 for cells in lists)
    return is_one_pool and (are_words or are_long or len(lengths) > 2)


def _heads_matrix(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names items, above cells with only a few values."""
    heads = [at for at, cell in enumerate(rows[0]) if at and cell]
    below = {row[at] for row in rows[1:] for at in heads if at < len(row)}
    return len(rows) > 2 and len({rows[0][at] for at in heads}) == len(heads) > len(below) + 2


def named_header(
    rows: Sequence[Sequence[str]], hints: Collection[str], alone: bool = True
) -> int | None:
    """The top row with the most known names: two, or one `alone` in the first full row."""
    wanted = {plain(hint) for hint in hints if not hint.isdecimal()}
    known = [
        len({cell for cell in set(row) if is_usual(cell) or plain(cell) in wanted})
        for row in rows[:MAX_TITLE_ROWS]
    ]
    best = known.index(max(known))
    is_first = alone and known[best] == 1 and best == _first_full_row(rows)
    return best if known[best] > 1 or is_first else None


def _list_layout(rows: Sequence[Sequence[str]], hints: Collection[str]) -> Layout | None:
    """A single column below any title rows. In doubt a row is data, so that none is lost."""
    top = max((at + 1 for at, row in enumerate(rows) if any(row[1:])), default=0)
    if top > MAX_TITLE_ROWS or (top and named_header(rows[:top], hints, False) is not None):
        return None
    cells = [" ".join(row).strip() for row in rows]
    heads = {"id", *map(plain, hints)}
    for at, cell in enumerate(cells[:MAX_TITLE_ROWS]):
        is_known = usual([cell], "item") or usual([cell], "user") or plain(cell) in heads
        if at >= top and is_known and not cell.isdecimal() and _heads_list(cells, at):
            return Layout([cell], at + 1, {})
    start = next(at for at, cell in enumerate(cells) if cell)
    blank = next((at for at in range(start, len(cells)) if not cells[at]), start)
    titles, below = cells[start:blank], [cell for cell in cells[blank:] if cell]
    is_titled = all(" " in title for title in titles) and not any(" " in c for c in below)
    if is_titled and len(below) > len(titles):
        start = blank
    return Layout(["1"], start, {"item": "1"}) if start >= top else None


def _heads_list(cells: Sequence[str], at: int) -> bool:
    """Whether a known name is the header, and not a word in a list that has none."""
    above, below = ([cell for cell in part if cell] for part in (cells[:at], cells[at + 1 :]))
    coded = [cell for cell in below if re.search(r"\d", cell)]
    if (above and not below) or set(map(_shape, above)) & set(map(_shape, coded)):
        return False
    word, stands_out = plain(cells[at]), bool(below) and coded == below
    if not above:
        return word not in NOUNS or stands_out
    if not cells[at - 1] or word not in (*NOUNS, "item", "product"):
        return word not in NOUNS or stands_out or all(" " in cell for cell in above)
    unspaced = word not in NOUNS and not any(" " in cell for cell in below)
    return all(" " in cell for cell in above) and (stands_out or unspaced)


def _first_full_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is not a title: it is about as full as the rows of the table."""
    filled = [sum(map(bool, row)) for row in rows]
    common = _most_common([count for count in filled if count] or [0])
    return next(at for at, count in enumerate(filled) if count >= min(common, max(2, common - 1)))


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
    return not all(re.search(r"\d", cell) for cell in row if cell) or _is_numbering(row)


def _is_numbering(row: Sequence[str]) -> bool:
    """The header that a program writes for columns without names."""
    row = row[is_nameless(row[0]) :]
    found = [match for match in map(NUMBERING.fullmatch, row) if match]
    start = int(bool(found and found[0][1] and int(found[0][2])))
    return [int(match[2]) for match in found] == list(range(start, start + len(row)))


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for number, name in enumerate(names, 1):
        seen[name] += 1
        distinct.append(name if name and seen[name] == 1 else f"{name or 'column'} ({number})")
    return distinct
