"""The array types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
Real = float | np.float32


def lengths_of(vectors: Floats) -> Floats:
    """Of each row, with no temporary as large as the matrix."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def at_unit_length(vectors: Floats) -> Floats:
    """Each row scaled to a length of 1. One of zeros stays so."""
    return np.asarray(vectors / np.maximum(lengths_of(vectors), np.float32(1e-12))[:, None])


def bounds(group: Indices, values: Array, n_groups: int) -> tuple[Doubles, Doubles]:
    """The least and the greatest value of each group: inf and -inf for an empty one."""
    first, last = np.full(n_groups, np.inf), np.full(n_groups, -np.inf)
    values = np.asarray(values, np.float64)
    np.minimum.at(first, group, values)
    np.maximum.at(last, group, values)
    return first, last


def sigmoid(x: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))  # this form cannot overflow
