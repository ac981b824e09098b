"""Results as data frames."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from recsmith.arrays import Array
from recsmith.data.taking import taken

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


def text_column(texts: pa.Array, positions: Array) -> Any:
    """`pd.array(texts.take(positions))`, in a quarter of its time for a short list."""
    return pd.arrays.ArrowStringArray(taken(texts, positions, gaps=False), dtype=TEXT)  # type: ignore[call-arg]


def frame_of(table: dict[str, Any]) -> pd.DataFrame:
    """The usual constructor would take most of the time of one user's list."""
    arrays = [
        column[None] if isinstance(column, np.ndarray) else column for column in table.values()
    ]
    header, places = _layout(tuple(table))
    index = pd.RangeIndex.from_range(range(arrays[0].shape[-1]))
    frame: pd.DataFrame = create_dataframe_from_blocks(
        zip(arrays, places, strict=True), index, header.view()
    )
    return frame


@cache
def _layout(names: tuple[str, ...]) -> tuple["pd.Index[str]", list[slice]]:
    return pd.Index(names), [slice(at, at + 1) for at in range(len(names))]
