"""Rows of Arrow data by position. Arrow's usual ways take longer, and import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Array

_take_from_array = pc.get_function("array_take").call


def taken(values: Any, positions: Array) -> Any:
    """Of an array or a table. The position -1 gives a null."""
    positions = np.ascontiguousarray(positions, np.int32)
    missing = len(positions) and positions.min() < 0
    valid = pa.py_buffer(np.packbits(positions >= 0, bitorder="little")) if missing else None
    indices = pa.Array.from_buffers(pa.int32(), len(positions), [valid, pa.py_buffer(positions)])
    return (
        _take_from_array([values, indices])
        if isinstance(values, pa.Array)
        else values.take(indices)
    )
