"""Rows of Arrow data by position. Arrow's usual ways take longer, and import pandas."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from recsmith.arrays import Array

FEW = 24  # values, for which a loop is quicker than setting up Arrow


@cache
def _take_from_array() -> Any:
    import pyarrow.compute as pc  # takes a twentieth of a server's start

    return pc.get_function("array_take").call


def taken(values: Any, positions: Array, gaps: bool = True) -> Any:
    """Of an array or a table. The position -1 gives a null; without `gaps` there is none."""
    positions = np.ascontiguousarray(positions, np.int32)
    missing = gaps and np.count_nonzero(positions < 0)
    valid = pa.py_buffer(np.packbits(positions >= 0, bitorder="little")) if missing else None
    indices = pa.Array.from_buffers(pa.int32(), len(positions), [valid, pa.py_buffer(positions)])
    return (
        _take_from_array()([values, indices])
        if isinstance(values, pa.Array)
        else values.take(indices)
    )


def listed(values: pa.Array, positions: Array) -> list[Any]:
    """The same as plain values."""
    if len(positions) <= FEW:
        return [values[at].as_py() for at in np.asarray(positions).tolist()]
    return list(taken(values, positions).to_pylist())
