"""EASE's weights, S_ij = -P_ij / P_jj with P = (X'X + diag(ridge))^-1, without the whole of P.

Each form works in float32 where that is precise enough, and in float64 otherwise.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Indices
from recsmith.errors import TrainingError
from recsmith.kernels.blas import lapack
from recsmith.kernels.csr import CSR
from recsmith.kernels.inverse import Algebra, HostAlgebra, invert_negated, is_precise
from recsmith.kernels.jit import Pool
from recsmith.kernels.neighbourhoods import neighbourhoods, share_outside
from recsmith.kernels.products import lower_gram, times_dense_in_parallel
from recsmith.kernels.regressions import regress
from recsmith.runtime.memory import require_memory

PRECISIONS: tuple[type[np.floating], ...] = (np.float32, np.float64)
TOO_LARGE = "use solver=sparse, or drop rare items with --min-per-item"
# In the users x users form, float32 loses as many digits as G_jj / ridge_j has.
MAX_CANCELLATION = 300


def precisions(n_items: int, algebra: Algebra) -> Iterator[type[np.floating]]:
    """Yield float32 and then float64, each after checking that the items x items matrix fits."""
    for precision, size in zip(PRECISIONS, (4, 12), strict=True):
        job = f"Exact EASE on {n_items:,} items in {precision.__name__}"
        algebra.require_room(size * n_items**2, job, TOO_LARGE)
        yield precision


class Factors(NamedTuple):
    """The weights as inputs @ outputs' @ diag(scale) - diag(own)."""

    inputs: Array
    outputs: CSR
    scale: Array
    own: Array


def factored_bytes(users: int, items: int) -> float:
    return 8.0 * users**2 + 4.0 * users * items


def factored_weights(x: CSR, ridge: Doubles, scale: Doubles, pool: Pool) -> Factors:
    """Compute the exact weights through a users x users inverse.

    With Y = X diag(ridge)^-1/2 and Q = Y' (I + Y Y')^-1 Y, Woodbury's identity gives
    P = diag(ridge)^-1/2 (I - Q) diag(ridge)^-1/2.
    """
    by_item = x.scale_columns(ridge**-0.5).transposed()
    precision = np.float32 if by_item.row_sums(2).max() < MAX_CANCELLATION else np.float64
    size = factored_bytes(*x.shape) + (4.0 * x.n_rows * x.width if precision is np.float64 else 0)
    require_memory(size, f"Exact EASE on {x.n_rows:,} users and {x.width:,} items", TOO_LARGE)
    inverse, host = lower_gram(by_item, pool, np.float64), HostAlgebra(pool)
    host.diagonal(inverse, plus=np.ones(x.n_rows))
    if not invert_negated(inverse, host):
        raise singular()
    host.mirror(inverse, -np.ones(x.n_rows), np.ones(x.n_rows))
    inputs = times_dense_in_parallel(by_item, inverse, pool, precision)
    rows = by_item.row_numbers()
    explained = np.bincount(
        rows, inputs[rows, by_item.indices] * by_item.values.astype(np.float64), x.width
    )
    if not (1 - explained).min() > 1e-11:
        raise singular()
    factor = scale / np.sqrt(ridge)
    inputs *= factor[:, None].astype(precision)
    columns, own = 1 / (factor * (1 - explained)), explained / (1 - explained)
    return Factors(inputs, by_item, columns.astype(precision), own.astype(precision))


def sparse_weights(x: CSR, ridge: Doubles, kept: int, pool: Pool) -> CSR:
    """S from a regression within each item's neighbourhood N, with `kept` weights an item.

    Exactly, P_NN inverts X_N' (I + X_O diag(ridge)^-1 X_O')^-1 X_N + diag(ridge), where O are the
    items outside. Leaving that middle factor out credits the neighbours with what O explains, and
    costs 2% of quality. It is taken by its diagonal: one weight a user, which is 1 where a
    neighbourhood holds all of the user's items.
    """
    groups = neighbourhoods(x, max(1, kept // 3) if kept < x.width else kept, 2 * kept, pool)
    squares = x.values.astype(np.float64) ** 2
    leverage = squares / np.maximum(
        (ridge + x.column_sums(2))[x.indices] - squares, ridge[x.indices]
    )
    explained = x.with_values(leverage * share_outside(x, groups)).row_sums()
    del squares, leverage
    return regress(
        x.scale_rows((1 + explained) ** -0.5),
        groups,
        partial(_local_weights, ridge=ridge),
        kept,
        pool,
    )


def last_columns(x: CSR, ridge: Doubles, count: int, pool: Pool) -> Array:
    """The exact weights for the last `count` items, as a row for each."""
    gram = lower_gram(x, pool, np.float64)
    weights = _local_weights(gram, np.arange(x.width, dtype=np.int32), count, ridge)
    np.fill_diagonal(weights[:, x.width - count :], 0)
    return weights


def _local_weights(gram: Doubles, items: Indices, targets: int, ridge: Doubles) -> Array:
    """A row of weights for each of the last `targets` items of a neighbourhood."""
    size = len(items)
    gram[np.diag_indices(size)] += ridge[items]
    own = np.arange(targets), np.arange(size - targets, size)
    for precision in PRECISIONS:
        factor, inverse = gram.astype(precision), np.zeros((targets, size), precision)
        inverse[own] = 1
        solved = lapack("posv", "U", size, targets, factor, inverse) == 0
        if solved and is_precise(gram.diagonal(), factor.diagonal() ** -2):
            return np.asarray(inverse / -inverse[own][:, None])
    raise singular()


def singular() -> TrainingError:
    return TrainingError("l2 is too small for these weights to be solved precisely; raise l2.")
