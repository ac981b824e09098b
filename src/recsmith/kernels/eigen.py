"""The leading eigenvectors of X'X by subspace iteration, which never forms that matrix."""

import numpy as np

from recsmith.arrays import Doubles, Floats
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool
from recsmith.kernels.products import times_dense

ITERATIONS = 5
# A block of so many columns stays in cache, and bounds the memory for a log of many users.
COLUMNS_PER_TASK = 64
# Up to this many items, the subspace is the whole space, and the result is exact.
MAX_EXACT_ITEMS = 600
# Directions whose squared length is below this share of the longest are rounding noise.
MIN_SHARE = 1e-6


def leading_eigenvectors(x: CSR, rank: int, pool: Pool) -> tuple[Doubles, Floats]:
    """At most `rank` eigenvalues in falling order, and a column for each. None is zero."""
    by_item = x.transposed()

    def gram_times(basis: Floats) -> Floats:
        product = np.empty_like(basis)

        def fill(start: int, stop: int) -> None:
            columns = np.ascontiguousarray(basis[:, start:stop])
            product[:, start:stop] = times_dense(by_item, times_dense(x, columns))

        pool.map(fill, basis.shape[1], COLUMNS_PER_TASK)
        return product

    if x.width <= max(rank, MAX_EXACT_ITEMS):
        basis = np.eye(x.width, dtype=np.float32)
    else:
        basis = np.random.default_rng(0).standard_normal((x.width, rank), np.float32)
        for _ in pool.loop(range(ITERATIONS)):
            basis = gram_times(basis)
            squares, rotation = _eigenpairs(basis.T @ basis)
            basis = basis @ (rotation / np.sqrt(squares)).astype(np.float32)
    values, rotation = _eigenpairs(basis.T @ gram_times(basis))
    return values[:rank], basis @ rotation[:, :rank].astype(np.float32)


def _eigenpairs(symmetric: Floats) -> tuple[Doubles, Doubles]:
    values, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    kept = np.flatnonzero(values > MIN_SHARE * values[-1])[::-1]
    return values[kept], vectors[:, kept]
