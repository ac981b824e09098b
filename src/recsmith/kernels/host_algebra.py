"""`inverse.Algebra` in BLAS and LAPACK."""

import numpy as np

from recsmith.arrays import Array
from recsmith.kernels.blas import blas, lapack
from recsmith.kernels.jit import Pool, kernel
from recsmith.runtime.memory import require_memory

TILE = 64


class HostAlgebra:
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
