"""The inverse of a symmetric positive definite matrix, in place, on the host or a device."""

from typing import Any, Protocol

import numpy as np

from recsmith.arrays import Array
from recsmith.kernels.blas import blas, lapack
from recsmith.kernels.jit import Pool, kernel
from recsmith.runtime.memory import require_memory

MAX_ERROR = 1e-5
TILE = 64


class Algebra(Protocol):
    """Operations in place on views of one matrix, of which only the lower triangle counts."""

    pool: Pool
    block: int  # the rows eliminated in one step
    band: int  # the most rows in one product

    def invert_factor(self, pivot: Any) -> bool:
        """pivot = L^-1, where L L' = pivot. False if there is no such L."""

    def multiply(self, factor: Any, panel: Any, transposed: bool) -> None:
        """panel = factor @ panel, or factor' @ panel; the factor is lower triangular."""

    def subtract(self, out: Any, first: Any, second: Any) -> None:
        """out -= first' @ second. Where they are one object, the lower triangle is enough."""

    def square(self, factor: Any) -> None:
        """factor = -factor' @ factor"""

    def diagonal(self, matrix: Any, plus: Array | None = None) -> Array:
        """A copy of the diagonal on the host, after adding `plus` to it."""

    def mirror(self, matrix: Any, rows: Array, columns: Array) -> None:
        """Turn the lower triangle of a symmetric M into all of diag(rows) M diag(columns)."""

    def require_room(self, size: float, job: str, advice: str) -> None: ...


def invert_negated(matrix: Any, algebra: Algebra) -> bool:
    """Replace the lower triangle by that of minus the inverse; False if that cannot be trusted.

    Block Gauss-Jordan elimination (the sweep operator) takes the same n^3 operations as LAPACK's
    potrf and potri, but nearly all in large products, and Ctrl-C is heard between them.
    """
    before, starts = algebra.diagonal(matrix), range(0, len(matrix), algebra.block)
    for start in algebra.pool.loop(starts):
        own, rest = slice(start, start + algebra.block), slice(start + algebra.block, None)
        pivot, left, below = matrix[own, own], matrix[own, :start], matrix[rest, own].T
        if not algebra.invert_factor(pivot):
            return False
        for panel in (left, below):
            algebra.multiply(pivot, panel, transposed=False)
        _subtract_square(matrix[:start, :start], left, algebra)
        algebra.subtract(matrix[rest, :start], below, left)
        _subtract_square(matrix[rest, rest], below, algebra)
        for panel in (left, below):
            algebra.multiply(pivot, panel, transposed=True)
        algebra.square(pivot)
    return is_precise(before, algebra.diagonal(matrix))


def _subtract_square(out: Any, panel: Any, algebra: Algebra) -> None:
    for start in range(0, len(out), algebra.band):
        rows = slice(start, start + algebra.band)
        band = panel[:, rows]
        algebra.subtract(out[rows, :start], band, panel[:, :start])
        algebra.subtract(out[rows, rows], band, band)


def is_precise(diagonal: Array, inverse_diagonal: Array) -> bool:
    """Whether the inverse, at its precision, is good to about four digits. NaN is not.

    A_jj (A^-1)_jj says how nearly the other columns explain column j, and rounding errors grow
    with it.
    """
    inflation = np.abs(diagonal * inverse_diagonal).max()
    return bool(inflation * np.finfo(inverse_diagonal.dtype).eps < MAX_ERROR)


class HostAlgebra:
    """Implements `Algebra` for NumPy arrays, through BLAS and LAPACK."""

    block = 320  # the depth at which OpenBLAS's products run fastest
    band = 4096  # its threaded syrk corrupted memory at 41,000 rows
    require_room = staticmethod(require_memory)

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    def invert_factor(self, pivot: Array) -> bool:
        size = len(pivot)
        return (
            lapack("potrf", "U", size, pivot) == 0 and lapack("trtri", "U", "N", size, pivot) == 0
        )

    def multiply(self, factor: Array, panel: Array, transposed: bool) -> None:
        stored, turned = _as_stored(panel)
        side, turn = "L" if turned else "R", "T" if turned != transposed else "N"
        blas("trmm", side, "U", turn, "N", stored.shape[1], len(stored), 1.0, factor, stored)

    def subtract(self, out: Array, first: Array, second: Array) -> None:
        (a, a_turned), (b, b_turned), depth = _as_stored(first), _as_stored(second), len(first)
        if first is second:
            blas("syrk", "U", "NT"[a_turned], len(out), depth, -1.0, a, 1.0, out)
        else:
            blas(
                "gemm",
                "NT"[b_turned],
                "TN"[a_turned],
                *out.shape[::-1],
                depth,
                -1.0,
                b,
                a,
                1.0,
                out,
            )

    def square(self, factor: Array) -> None:
        lapack("lauum", "U", len(factor), factor)
        factor *= -1

    def diagonal(self, matrix: Array, plus: Array | None = None) -> Array:
        if plus is not None:
            matrix[np.diag_indices(len(matrix))] += plus
        return matrix.diagonal().copy()

    def mirror(self, matrix: Array, rows: Array, columns: Array) -> None:
        rows, columns = rows.astype(matrix.dtype), columns.astype(matrix.dtype)
        self.pool.map(lambda a, b: _mirror_band(matrix, rows, columns, a, b), len(matrix), 4 * TILE)


def _as_stored(view: Array) -> tuple[Array, bool]:
    """The row-major block behind a view, and whether the view is its transpose."""
    turned = view.strides[1] != view.itemsize
    return view.T if turned else view, turned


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
