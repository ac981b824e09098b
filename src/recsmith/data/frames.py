"""Results as data frames."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks


def frame_of(table: dict[str, Any]) -> pd.DataFrame:
    """The usual constructor would take most of the time of one user's list."""
    blocks = [
        (column[None] if isinstance(column, np.ndarray) else column, np.array([at]))
        for at, column in enumerate(table.values())
    ]
    index = pd.RangeIndex.from_range(range(len(next(iter(table.values())))))
    frame: pd.DataFrame = create_dataframe_from_blocks(blocks, index, _header(tuple(table)).view())
    return frame


@cache
def _header(names: tuple[str, ...]) -> "pd.Index[str]":
    return pd.Index(names)
