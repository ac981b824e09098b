"""The dense Gram matrix, counted once for all the trials of a search."""

from collections.abc import Hashable
from typing import Literal

import numpy as np

from recsmith.arrays import Array
from recsmith.kernels.csr import CSR
from recsmith.kernels.products import lower_gram
from recsmith.models.base import FitContext
from recsmith.runtime.memory import fits

#: The exact solver works on this whole matrix, and the sparse one on each item's neighbours.
Solver = Literal["auto", "exact", "sparse"]


def gram_of(
    x: CSR, key: Hashable, context: FitContext, precision: type[np.floating] = np.float32
) -> Array:
    """A lower triangle that the caller may overwrite. `key` must tell one x from another."""
    # The kept one, this copy and the best trial's weights must leave room for the other models.
    if context.cache is None or precision is not np.float32 or not fits(4 * 4.0 * x.width**2):
        return lower_gram(x, context.executor, precision)
    return context.cached("gram", key, lambda: lower_gram(x, context.executor)).copy()
