"""Conditions such as `Country=France|Spain`, for the rows of a log and for items alike."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Mask
from recsmith.data.labels import encode
from recsmith.data.numbers import read_numbers
from recsmith.data.times import parse_time, read_times
from recsmith.errors import SettingError

ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class Condition:
    """`=` and `!=` compare with any of several values, `~` and `!~` look for one inside the text,
    all ignoring case. `>`, `>=`, `<` and `<=` compare numbers or dates.
    """

    column: str
    operator: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    def holds(
        self, column: pa.ChunkedArray, decimal: str | None = None, day_first: bool | None = None
    ) -> Mask:
        if compare := ORDERINGS.get(self.operator):
            if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", self.value):
                left, right = read_numbers(column, self.column, decimal), float(self.value)
            else:
                left, right = read_times(column, self.column, day_first), parse_time(self.value)
            return np.asarray(compare(left, right))
        coded = encode(column)
        texts = pd.Series(coded.values.cast(pa.large_string()), dtype="str").fillna("")
        texts = texts.str.strip().str.casefold()
        wanted = [each.strip().casefold() for each in self.value.split("|")]
        if "~" in self.operator:
            matches = texts.str.contains("|".join(map(re.escape, wanted)))
        else:
            matches = _without_zero_decimals(texts).isin(_without_zero_decimals(pd.Series(wanted)))
        return coded.spread(matches.to_numpy(bool), "" in wanted) ^ self.operator.startswith("!")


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


def _without_zero_decimals(texts: "pd.Series[str]") -> "pd.Series[str]":
    return texts.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
