"""Conditions such as `Country=France|Spain`, for the rows of a log and for items alike."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Mask
from recsmith.data.report import ColumnFormat
from recsmith.errors import SettingError
from recsmith.io import tags
from recsmith.io.cells import as_text, encode, read_numbers
from recsmith.io.times import parse_time, read_times
from recsmith.runtime.options import log

ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
# These bound the search for a nearest value.
MAX_CANDIDATES, MAX_LENGTH, MAX_BIGRAMS = 200, 60, 12


@dataclass(frozen=True)
class Condition:
    """`=` and `!=` compare with any of several values, `~` and `!~` look for one inside the text,
    all ignoring case. `>`, `>=`, `<` and `<=` compare numbers or dates.

    A cell equals a value if it does as a whole, or if one of its tags does: the elements of a list,
    or the parts between | and ;. Commas part them too if the column's kind is tags (`tagged`).
    """

    column: str
    operator: str
    value: str
    tagged: bool = False

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    def holds(
        self,
        column: pa.ChunkedArray,
        decimal: str | None = None,
        day_first: bool | None = None,
        form: ColumnFormat | None = None,
        warn: bool = False,
    ) -> Mask:
        """With `warn`, logs what `unknown_value` would return."""
        form = {} if form is None else form
        if compare := ORDERINGS.get(self.operator):
            if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", self.value):
                left = read_numbers(column, self.column, decimal, form=form)
                return np.asarray(compare(left, float(self.value)))
            if re.search("[<>=~]", self.value):
                raise SettingError(f"{str(self)!r} holds several conditions; give each on its own.")
            left = read_times(column, self.column, day_first, form)
            order = form if day_first is None else ColumnFormat(day_first=day_first)
            return np.asarray(compare(left, parse_time(self.value, order)))
        matches, values = self._matches(column)
        if warn and (sentence := self._unknown_among(values)):
            log.warning("%s", sentence)
        return matches ^ self.operator.startswith("!")

    def unknown_value(self, column: pa.ChunkedArray) -> str | None:
        """A sentence that names the nearest value, if `=` or `!=` has one that no row has."""
        return None if self.operator in ORDERINGS else self._unknown_among(self._matches(column)[1])

    @property
    def _wanted(self) -> "pd.Series[str]":
        return pd.Series(self.value.split("|"), dtype="str").str.strip()

    def _matches(self, column: pa.ChunkedArray) -> tuple[Mask, "pd.Series[str]"]:
        """The rows that have a wanted value, and all the values that were compared."""
        wants_gaps = bool((self._wanted == "").any())
        if tags.is_list(column):
            rows, elements = tags.flattened(column)
            found, values = self._matches(elements)
            is_empty = np.bincount(rows, minlength=len(column)) == 0
            has_match = np.bincount(rows[found], minlength=len(column)) > 0
            return has_match | (is_empty & wants_gaps), values
        coded = encode(column)
        texts = as_text(coded.values)
        values = pd.Series(texts, dtype="str").fillna("").str.strip()
        if "~" in self.operator:
            pattern = "|".join(map(re.escape, self._wanted.str.casefold()))
            found = values.str.casefold().str.contains(pattern).to_numpy(bool)
            return coded.spread(found, wants_gaps), values
        separators = tags.SEPARATORS_WITH_COMMA if self.tagged else tags.SEPARATORS
        several = np.flatnonzero(values.str.contains(separators))
        rows, parts = tags.split_tags(texts.take(several), separators)
        owners = np.append(np.arange(len(texts)), several[rows])
        values = pd.concat([values, pd.Series(parts, dtype="str")], ignore_index=True)
        equal = _folded(values).isin(_folded(self._wanted)).to_numpy(bool)
        found = np.bincount(owners[equal], minlength=len(texts)) > 0
        return coded.spread(found, wants_gaps), values

    def _unknown_among(self, values: "pd.Series[str]") -> str | None:
        if "~" in self.operator:
            return None
        wanted, folded = self._wanted, _folded(values)
        present = folded[folded.isin(_folded(wanted))]
        unknown = wanted[(wanted != "") & ~_folded(wanted).isin(present)]
        if unknown.empty:
            return None
        nearest = _nearest(unknown.iloc[0], values[values != ""].drop_duplicates())
        hint = "" if nearest is None else f"; the nearest value is {nearest!r}"
        return f"No row has {unknown.iloc[0]!r} in {self.column!r}{hint}."


def parse_conditions(texts: Sequence[str] | str | None) -> list[Condition]:
    conditions = []
    for text in [texts] if isinstance(texts, str) else texts or []:
        match = re.fullmatch(r"\s*(.+?)\s*(!=|!~|>=|<=|==?|~|>|<)\s*(.*?)\s*", str(text), re.DOTALL)
        if match is None:
            raise SettingError(
                f"{text!r} is not a condition; write a column, one of = != ~ !~ > >= < <=, "
                "and a value."
            )
        value = re.sub(r"""^(["'])(.*)\1$""", r"\2", match[3])
        conditions.append(Condition(match[1], match[2], value))
    return conditions


def _folded(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Without letter case, or decimals that are zero."""
    lower = texts.str.lower() if texts.str.isascii().all() else texts.str.casefold()
    return lower.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _nearest(word: str, values: "pd.Series[str]") -> str | None:
    """Only the values that share the most pairs of letters with `word` are compared in full."""
    word, keys = word[:MAX_LENGTH].lower(), values.str.slice(0, MAX_LENGTH).str.lower()
    bigrams = [word[at : at + 2] for at in range(0, len(word), len(word) // MAX_BIGRAMS + 1)]
    shared = sum(keys.str.contains(each, regex=False).to_numpy(int) for each in bigrams)
    distance = np.abs(keys.str.len().to_numpy() - len(word)) / MAX_LENGTH - shared
    best = np.argsort(distance, kind="stable")[:MAX_CANDIDATES]
    candidates = dict(zip(keys.iloc[best], values.iloc[best], strict=True))
    return next((candidates[key] for key in get_close_matches(word, candidates, 1, 0)), None)
