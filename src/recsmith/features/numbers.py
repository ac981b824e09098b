"""A number as a place among the quantiles of its column, so that no outlier or unit matters."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsmith.arrays import Doubles
from recsmith.data.report import ColumnFormat
from recsmith.io.cells import is_text, read_numbers
from recsmith.io.times import read_times
from recsmith.kernels.csr import CSR

KNOTS = 9


@dataclass(frozen=True, eq=False)
class Numbers:
    """A value is shared between the two knots around it. A gap is an empty row."""

    column: str
    knots: Doubles
    dated: bool = False  # later rows may bring their dates as text
    decimal: str | None = None  # for later rows that do not show their mark

    @staticmethod
    def learn(cells: pa.ChunkedArray, column: str) -> "Numbers":
        dated = pa.types.is_temporal(cells.type)
        form: ColumnFormat = {}
        values = _values(cells, column, dated, form)
        values = values[np.isfinite(values)]
        knots = np.quantile(values, np.linspace(0, 1, KNOTS)) if len(values) else np.zeros(1)
        return Numbers(
            column, np.unique(knots), dated, form.get("decimal") if is_text(cells) else None
        )

    def encode(self, cells: pa.ChunkedArray) -> CSR:
        form: ColumnFormat = {"decimal": self.decimal} if self.decimal else {}
        values, places = _values(cells, self.column, self.dated, form), np.arange(len(self.knots))
        place = np.where(np.isfinite(values), np.interp(values, self.knots, places), -1)
        shares = np.maximum(0, 1 - np.abs(place[:, None] - places))
        return CSR.from_dense(shares.astype(np.float32)).at_unit_length()


def _values(cells: pa.ChunkedArray, column: str, dated: bool, form: ColumnFormat) -> Doubles:
    read = read_times if dated else read_numbers
    return read(cells, column, None, form=form)
