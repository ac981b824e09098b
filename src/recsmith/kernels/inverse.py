"""The inverse of a symmetric positive definite matrix, in place."""

import numpy as np

from recsmith.arrays import Array
from recsmith.kernels.blas import blas, lapack
from recsmith.kernels.jit import kernel
from recsmith.runtime.clock import paced
from recsmith.runtime.threads import in_blocks

BLOCK = 320  # the depth at which OpenBLAS's products run fastest
# OpenBLAS's threaded syrk corrupted memory at 41,000 rows, so it never gets more than these.
BAND = 4096
TILE = 64
MOST_ERROR = 1e-5


def invert_negated(matrix: Array) -> bool:
    """Replace the lower triangle by that of minus the inverse; False if not positive definite.

    Block Gauss-Jordan elimination (the sweep operator) takes the same n^3 operations as LAPACK's
    potrf and potri, but nearly all in large products, and Ctrl-C is heard between blocks.
    """
    n = len(matrix)
    starts = range(0, n, BLOCK)
    for start in paced(starts, len(starts)):
        stop = min(start + BLOCK, n)
        size, rest = stop - start, n - stop
        pivot = matrix[start:stop, start:stop]
        left, below = matrix[start:stop, :start], matrix[stop:, start:stop]
        if lapack("potrf", "U", size, pivot) != 0:
            return False
        lapack("trtri", "U", "N", size, pivot)
        blas("trmm", "R", "U", "N", "N", start, size, 1.0, pivot, left)
        blas("trmm", "L", "U", "T", "N", size, rest, 1.0, pivot, below)
        for a, b in _bands(start):
            band = left[:, a:b]
            blas("gemm", "N", "T", a, b - a, size, -1.0, left, band, 1.0, matrix[a:b])
            blas("syrk", "U", "N", b - a, size, -1.0, band, 1.0, matrix[a:b, a:b])
        for a, b in _bands(rest):
            band, rows = below[a:b], matrix[stop + a : stop + b]
            blas("gemm", "N", "N", start, b - a, size, -1.0, left, band, 1.0, rows)
            blas("gemm", "T", "N", a, b - a, size, -1.0, below, band, 1.0, rows[:, stop:])
            blas("syrk", "U", "T", b - a, size, -1.0, band, 1.0, rows[:, stop + a :])
        blas("trmm", "R", "U", "T", "N", start, size, 1.0, pivot, left)
        blas("trmm", "L", "U", "N", "N", size, rest, 1.0, pivot, below)
        lapack("lauum", "U", size, pivot)
        pivot *= -1
    return bool(np.isfinite(matrix.diagonal()).all())  # potrf reports success on NaN


def _bands(total: int) -> list[tuple[int, int]]:
    return [(start, min(start + BAND, total)) for start in range(0, total, BAND)]


def is_precise(diagonal: Array, inverse_diagonal: Array) -> bool:
    """Whether the inverse, at its precision, is good to about four digits.

    A_jj (A^-1)_jj says how nearly the other columns explain column j, and rounding errors grow
    with it.
    """
    inflation = np.abs(diagonal * inverse_diagonal).max()
    return bool(inflation * np.finfo(inverse_diagonal.dtype).eps < MOST_ERROR)


def mirror_scaled(matrix: Array, rows: Array, columns: Array) -> None:
    """Turn the lower triangle of a symmetric M into all of diag(rows) M diag(columns)."""
    rows, columns = rows.astype(matrix.dtype), columns.astype(matrix.dtype)
    in_blocks(lambda a, b: _mirror_band(matrix, rows, columns, a, b), len(matrix), 4 * TILE)


@kernel
def _mirror_band(matrix: Array, rows: Array, columns: Array, start: int, stop: int) -> None:
    for first in range(0, stop, TILE):  # by tiles, so that reading down a column stays in cache
        for j in range(first, min(first + TILE, stop)):
            for i in range(np.uint64(max(start, j + 1)), np.uint64(stop)):
                matrix[np.uint64(j), i] = matrix[i, np.uint64(j)] * rows[j] * columns[i]
    for i in range(start, stop):
        row, factor = matrix[i], rows[i]
        for j in range(i + 1):
            row[j] *= factor * columns[j]
