"""Counting which item follows which, without ever holding all the counts."""

import numpy as np

from recsmith.arrays import Floats, Indices, Longs
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool, kernel
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.runtime.executor import SERIAL

MAX_ITEMS_PER_TASK = 1024
# A task lists the baskets near each event of its items, which are many in a small catalogue.
NEARBY_PER_TASK = 1 << 22


def transition_counts(baskets: CSR, owners: Indices, by_lag: Floats, k: int, pool: Pool) -> CSR:
    """Each item's k largest counts, without its own.

    `baskets` has a row of items for each basket, in order, and `owners` has its user. With n
    the middle of `by_lag`, j being d baskets after i adds `by_lag[n + d]` to the count of (i, j).
    """
    by_item, ones = baskets.transposed(), np.ones(baskets.width)
    divisor = Divisor.of(ones, ones)

    def count(start: int, stop: int) -> CSR:
        near = _nearby_baskets(by_item.block(start, stop), owners, by_lag)
        return strongest(near, baskets, k, divisor, SERIAL, np.arange(start, stop))

    nearby_per_item = len(baskets.indices) * len(by_lag) // baskets.width + 1
    n_items = min(max(1, NEARBY_PER_TASK // nearby_per_item), MAX_ITEMS_PER_TASK)
    return CSR.stacked(pool.map(count, baskets.width, n_items))


def _nearby_baskets(rows: CSR, owners: Indices, by_lag: Floats) -> CSR:
    size = len(rows.indices) * int(np.count_nonzero(by_lag))
    indptr = np.zeros_like(rows.indptr)
    indices, values = np.empty(size, np.int32), np.empty(size, np.float32)
    _fill_nearby(rows, owners, by_lag, indptr, indices, values)
    return CSR(indptr, indices[: indptr[-1]], values[: indptr[-1]], rows.width)


@kernel
def _fill_nearby(
    rows: CSR, owners: Indices, by_lag: Floats, indptr: Longs, indices: Indices, values: Floats
) -> None:
    window, size = len(by_lag) // 2, 0
    for row in range(len(indptr) - 1):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            basket = rows.indices[entry]
            for other in range(max(0, basket - window), min(len(owners), basket + window + 1)):
                weight = by_lag[window + other - basket]
                if weight > 0 and owners[other] == owners[basket]:
                    indices[size], values[size] = other, weight * rows.values[entry]
                    size += 1
        indptr[row + 1] = size
