"""Tables that are in memory: Arrow's, frames and matrices."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.data.ids import id_text
from recsmith.errors import DataError
from recsmith.io.table import SAMPLE_ROWS, Table, by_column, dated_fields

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d\S*)?")


def arrow_table(table: pa.Table) -> Table:
    return Table(table.column_names, by_column(table.column), dated=dated_fields(table.schema))


def with_written_dates(table: pa.Table) -> Table:
    """For JSON and SQLite, which have no type for dates."""
    heads = table[:SAMPLE_ROWS].to_pydict()
    dated = [name for name, cells in heads.items() if are_dates(cells, written=True)]
    return replace(arrow_table(table), dated=dated)


def are_dates(cells: Iterable[object], written: bool = False) -> bool:
    """Goes by the first cells. With `written`, ISO text counts too."""
    filled = [c for c in islice(cells, SAMPLE_ROWS) if c is not None and str(c) not in ("", "nan")]
    return bool(filled) and all(
        isinstance(cell, date) or (written and ISO_DATE.fullmatch(str(cell))) for cell in filled
    )


def frame_table(frame: pd.DataFrame) -> Table:
    levels = frame.index.levels if isinstance(frame.index, pd.MultiIndex) else [frame.index]
    if any(
        level.dtype.kind == "M" if level.name is None else level.name not in frame.columns
        for level in levels
    ):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]

    def column(name: str) -> pa.ChunkedArray:
        if names.count(name) > 1:
            raise DataError(f"Two columns are named {name!r}; rename one.")
        return as_arrow(frame.iloc[:, names.index(name)])

    dated = [
        str(name)
        for name, cells in frame.iloc[:SAMPLE_ROWS].items()
        if cells.dtype.kind == "M" or (cells.dtype == object and are_dates(cells))
    ]
    return Table(names, by_column(column), dated=dated)


def as_arrow(series: "pd.Series[Any]") -> pa.ChunkedArray:
    is_plain_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
    try:
        # A float NaN stays a NaN: in weights it is an error, and not a gap.
        values = pa.array(series, from_pandas=not is_plain_float)
    except (pa.ArrowException, OverflowError):  # mixed, such as 7 and "A7"
        values = pa.array(series.astype(object).map(id_text, na_action="ignore"), pa.string())
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def matrix_table(matrix: Any) -> Table:
    if matrix.ndim != 2:
        raise DataError(f"The matrix has the shape {matrix.shape}; pass one of users x items.")
    entries = matrix.tocoo()
    if not np.isfinite(entries.data).all():
        raise DataError("The matrix holds NaN or infinity; remove those entries or set them to 0.")
    stored = entries.data != 0
    cells = {
        "user": entries.row.astype(np.int64),
        "item": entries.col.astype(np.int64),
        "value": entries.data.astype(np.float64),
    }
    table = pa.table({name: values[stored] for name, values in cells.items()})
    guesses = {"quantity": "value", "rating": "value"}
    return Table(table.column_names, by_column(table.column), True, guesses)
