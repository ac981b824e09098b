"""Some rows from all over a table, by which its shape and the roles of its columns are judged."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Doubles, Mask
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.cells import GAP_MARKS, ZERO_DECIMALS, as_text, plain_numbers, without_views
from recsmith.io.table import RUN_ROWS, RUNS, Columns, Table, by_column

Frame = dict[str, pa.ChunkedArray]

# Fewer rows than this are no evidence for or against a reading.
MIN_ROWS = 20
MOSTLY = 0.95
FEW_ROWS = 16
SHOWN_ROWS, SHOWN_COLUMNS, SHOWN_WIDTH = 3, 8, 24
DATE = (
    r"(?i)([a-z]{3,9},? )?([12]\d{3}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d){1,2}"
    r"|\d\d?[- ][a-z]{3,9}[-, ]+(\d\d){1,2}|[a-z]{3,9}\.? \d\d?,? \d{4}"
    r"|[a-z]{3} \d\d [\d:]{8} \S+ \d{4})([T, ].*\d.*)?"
)
FRACTION = r"-?\d{1,4}[.,]\d+"  # longer ones, such as 1234567.1700000000, are IDs of cookies
CLOCK = r"(?i)\d?\d:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?"


@dataclass(frozen=True)
class Cells:
    """A column's cells in the sample. Judged as text, they are alike in every kind of source."""

    column: pa.ChunkedArray

    @cached_property
    def texts(self) -> "pd.Series[str]":
        """With "" for a gap."""
        cells = self.column
        if pa.types.is_nested(cells.type):
            cells = pa.array([None if each is None else str(each) for each in cells.to_pylist()])
        texts = pd.Series(as_text(cells), dtype="str").fillna("").str.strip()
        texts = texts.str.replace(ZERO_DECIMALS, r"\1", regex=True)
        return texts.mask(texts.str.lower().isin(GAP_MARKS), "")

    @cached_property
    def as_numbers(self) -> Doubles | None:
        """Every cell, if all are plain numbers. Such a column need not be looked at as text."""
        return None if pa.types.is_boolean(self.column.type) else plain_numbers(self.column)

    @cached_property
    def is_filled(self) -> Mask:
        if self.as_numbers is not None:
            return ~np.isnan(self.as_numbers)
        if pa.types.is_primitive(self.column.type):
            return ~np.asarray(self.column.is_null(nan_is_null=True))
        return (self.texts != "").to_numpy(bool)

    @cached_property
    def values(self) -> "pd.Series[str]":
        return self.texts[self.is_filled]

    @property
    def filled_share(self) -> float:
        return int(self.is_filled.sum()) / max(len(self.column), 1)

    @cached_property
    def n_distinct(self) -> int:
        return int(self.values.nunique())

    @cached_property
    def numbers(self) -> Doubles:
        """Of the filled cells, with NaN for those that are no number."""
        if self.as_numbers is not None:
            return self.as_numbers[self.is_filled]
        return np.asarray(pd.to_numeric(self.values.str.replace(",", "."), "coerce"), float)

    def share(self, pattern: str) -> float:
        """Of the filled cells, those that match."""
        return float(self.values.str.fullmatch(pattern).mean()) if len(self.values) else 0.0

    def mostly(self, pattern: str) -> bool:
        """Whether nearly all cells match. A few of them settle most columns."""
        few = self.column.take(np.arange(0, len(self.column), len(self.column) // FEW_ROWS + 1))
        texts = [str(cell).strip() for cell in few.to_pylist() if cell is not None]
        texts = [text for text in texts if text.lower() not in GAP_MARKS]
        if len(texts) > FEW_ROWS / 2 and not any(re.fullmatch(pattern, text) for text in texts):
            return False
        return self.share(pattern) > MOSTLY

    @property
    def are_dates(self) -> bool:
        is_typed = pa.types.is_timestamp(self.column.type)
        return is_typed or (self.as_numbers is None and self.mostly(DATE))

    @property
    def are_clock_times(self) -> bool:
        return self.as_numbers is None and self.mostly(CLOCK)

    @property
    def are_nested(self) -> bool:
        """Lists or records, typed or written out."""
        is_typed = pa.types.is_nested(self.column.type)
        return is_typed or (self.as_numbers is None and self.mostly(r"(?s)\[.*]|\{(.*:.*)?}"))

    @property
    def are_unique(self) -> bool:
        return self.n_distinct == len(self.values) >= MIN_ROWS

    @property
    def are_row_numbers(self) -> bool:
        return self.are_unique and (np.diff(np.sort(self.numbers)) == 1).mean() > MOSTLY

    @property
    def are_line_numbers(self) -> bool:
        """1, 2, 3 and so on, each at most as often as the one before."""
        values, counts = np.unique(self.numbers, return_counts=True)
        is_run = len(self.values) >= MIN_ROWS and values[0] <= 1 and (np.diff(values) == 1).all()
        return bool(is_run and (np.diff(counts) <= 1).all())

    @property
    def are_measures(self) -> bool:
        return self.share(FRACTION) > 0.4 or self.are_dates or self.are_clock_times

    @property
    def could_be_ids(self) -> bool:
        is_varied = self.n_distinct >= MIN_ROWS / 2 and not self.are_row_numbers
        return is_varied and self.filled_share > 0.5 and not self.are_measures

    def are_plain(self, kind: pa.DataType) -> bool:
        """Whether the text parses as that type of number."""
        with suppress(pa.ArrowInvalid):
            return self.as_numbers is not None and self.column.cast(kind) is not None
        return False

    def determine(self, other: "Cells", exactly: bool = False) -> bool:
        """Whether rows that agree here also agree in `other`, as an ID determines a title."""
        both = self.is_filled & other.is_filled
        pairs = pd.DataFrame({"own": self.texts[both], "other": other.texts[both]})
        repeats = int(pairs["own"].duplicated().sum())
        alike = int(pairs.duplicated().sum())
        return repeats >= MIN_ROWS / 2 and (
            alike == repeats if exactly else alike > MOSTLY * repeats
        )


class Sample:
    """Columns are sampled on demand. Load from `table`, so that none is read twice."""

    def __init__(self, table: Table) -> None:
        self.table, self.names, self.cells = table, table.names, dict[str, Cells]()
        self._held: dict[str, pa.ChunkedArray] = {}
        self._source = table.sample() if table.sample else table.load(table.names)
        self.n_unreadable = sum(self._source.unreadable.values())
        if table.sample is None:
            self.table = replace(table, load=by_column(self._release, self._source.unreadable))

    def __getitem__(self, name: str) -> Cells:
        if name not in self.cells:
            column = self._held[name] = self._source.pop(name)
            self.cells[name] = Cells(_thinned(column))
        return self.cells[name]

    def named(self, given: Mapping[str, str], role: str) -> str | None:
        """The column that is `given` for a role, or else the first with a usual name."""
        if role in given:
            return columns.find(self.names, given[role])
        return next(iter(columns.usual(self.names, role)), None)

    @property
    def is_bare(self) -> bool:
        """Whether the table has no header."""
        return "item" in self.table.guesses

    def _release(self, name: str) -> pa.ChunkedArray:
        self[name]  # checks still need its sample
        return self._held.pop(name)

    def whole(self) -> tuple[Frame, dict[str, int]]:
        """Every column in full, and the rows that could not be read."""
        loaded: Columns = self.table.load(self.names)
        return {name: without_views(loaded.pop(name)) for name in self.names}, loaded.unreadable

    def question(
        self, doubt: str, readings: Mapping[str, str], about: Sequence[str] = ()
    ) -> DataError:
        """`readings` gives the option for each reading. The rows show the columns `about` first."""
        shown = list(dict.fromkeys([*about, *self.names]))[:SHOWN_COLUMNS]
        cells = {}
        for name in sorted(shown, key=self.names.index):
            with suppress(DataError):
                cells[name] = self[name].texts[:SHOWN_ROWS].str.slice(0, SHOWN_WIDTH)
        rows = [list(cells), *zip(*cells.values(), strict=True)]
        options = ", or ".join(f"{option} if {reading}" for reading, option in readings.items())
        first = " ".join(f"[{' | '.join(' '.join(c.split()) for c in row)}]" for row in rows)
        return DataError(f"{doubt}; pass {options}. The first rows are {first}.")


def sample_of(frame: Frame, like: Table, unreadable: dict[str, int]) -> Sample:
    """Of a table that is made from another. All of it is in memory, so dates may be anywhere."""
    load = by_column(frame.pop, unreadable)
    return Sample(Table(list(frame), load, like.typed, like.guesses, dated=list(frame)))


def _thinned(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Runs of rows, which keep the lines of an order together. They do not hold on to the rest."""
    is_coded = pa.types.is_dictionary(column.type)
    if is_coded:  # once, since every run has the whole dictionary
        column = without_views(column)
    runs = [column]
    if len(column) > RUNS * RUN_ROWS:
        starts = np.linspace(0, len(column) - RUN_ROWS, RUNS).astype(int)
        runs = [column.slice(at, RUN_ROWS) for at in starts]
    chunks = [chunk for run in runs for chunk in without_views(run).chunks]
    if is_coded:
        chunks = [chunk.dictionary_decode() for chunk in chunks]
    return pa.chunked_array([pa.concat_arrays(chunks)]) if chunks else column


def flag(name: str, value: object) -> str:
    """An option as it is typed."""
    return f"--{name} {shlex.quote(str(value))}"
