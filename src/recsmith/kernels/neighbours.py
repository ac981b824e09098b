"""The strongest entries of each row of a sparse product, without ever holding the product."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Longs
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool, kernel
from recsmith.kernels.keys import index_of, keep_best, pack, score_of
from recsmith.kernels.topk import accumulate
from recsmith.runtime.memory import require_memory


class Divisor(NamedTuple):
    """Turns an inner product g_ij into a similarity.

    It is g_ij / (rows_i * columns_j + shrink), or with `union`, Jaccard's
    g_ij / (rows_i + columns_j - g_ij + shrink).
    """

    rows: Floats
    columns: Floats
    shrink: float = 0.0
    union: bool = False

    @staticmethod
    def of(rows: Array, columns: Array, shrink: float = 0, union: bool = False) -> "Divisor":
        return Divisor(rows.astype(np.float32), columns.astype(np.float32), float(shrink), union)


def strongest(
    left: CSR, right: CSR, k: int, divisor: Divisor, pool: Pool, skip: Array | None = None
) -> CSR:
    """Each row's k largest similarities from left @ right, in no order; entries must be positive.

    Row i leaves out column `skip[i]`: itself, unless given.
    """
    k = min(k, right.width)
    require_memory(8.0 * left.n_rows * k, f"Keeping {k:,} neighbours", "keep fewer neighbours")
    skipped = (np.arange(left.n_rows) if skip is None else skip).astype(np.int32)
    lengths = np.empty(left.n_rows, np.int64)
    indices, values = np.empty((left.n_rows, k), np.int32), np.empty((left.n_rows, k), np.float32)
    pool.map(
        lambda a, b: _select(left, right, k, divisor, skipped, a, b, lengths, indices, values),
        left.n_rows,
        256,
    )
    return CSR.from_padded(lengths, indices, values, right.width)


@kernel
def _select(
    left: CSR,
    right: CSR,
    k: int,
    divisor: Divisor,
    skipped: Indices,
    start: int,
    stop: int,
    lengths: Longs,
    indices: Indices,
    values: Floats,
) -> None:
    width, shrink = right.width, np.float32(divisor.shrink)
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.int32)
    keys = np.empty(width + 1, np.int64)
    for row in range(start, stop):
        count = accumulate(left, row, right, sums, touched)
        if count < 0:
            count = 0
            for column in range(width):
                touched[np.uint64(count)] = column
                count += sums[column] != 0
        if skipped[row] >= 0:
            sums[skipped[row]] = 0
        size, own = np.uint64(0), divisor.rows[row]
        for at in range(count):
            place = np.uint32(touched[at])
            product, other = sums[place], divisor.columns[place]
            sums[place] = 0
            norm = own + other - product if divisor.union else own * other
            keys[size] = pack(product / (norm + shrink), touched[at])
            size += np.uint64(product > 0)
        lengths[row] = keep_best(keys, int(np.int64(size)), k)
        for at in range(lengths[row]):
            indices[row, at], values[row, at] = index_of(keys[at]), score_of(keys[at])
