"""EASE's weights after some rows of X have changed, by Woodbury's identity.

With A' = A + U' C U, where U holds the new and the old rows and C their signs,

    P' = P - (U P)' (C^-1 + U P U')^-1 (U P)

P is never formed: the weights and its diagonal hold all of it.
"""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Doubles, Floats, Indices
from recsmith.kernels.csr import CSR
from recsmith.kernels.inverse import is_precise
from recsmith.kernels.jit import Pool, kernel
from recsmith.kernels.products import times_dense_in_parallel
from recsmith.kernels.ridge import TOO_LARGE
from recsmith.runtime.memory import require_memory
from recsmith.runtime.threads import blas_threads

# Past this rank, as a share of the items, solving afresh is about as quick.
MAX_RANK = 0.25


class System(NamedTuple):
    """EASE's problem: find S for X and a ridge for each item, and scale it by `scale`."""

    x: CSR
    ridge: Doubles
    scale: Doubles


def updated_weights(
    weights: Floats,
    diagonal: Doubles,
    old: System,
    new: System,
    users: Indices,
    items: Indices,
    pool: Pool,
) -> tuple[Floats, Doubles] | None:
    """The weights and the diagonal of P for `new`, from those for `old`; None if it is better to
    solve afresh. `users` and `items` hold the new position of each old one.
    """
    n = new.x.width
    change, signs = _change(old, new, users, items)
    if len(signs) > MAX_RANK * n:
        return None
    require_memory(4.0 * n**2 + 40.0 * n * len(signs), f"Updating EASE on {n:,} items", TOO_LARGE)
    source = np.full(n, -1, np.int32)
    source[items] = np.arange(len(items))
    before, scale = 1 / new.ridge, np.ones(n)  # a new item starts with no event
    before[items], scale[items] = diagonal, old.scale

    known = change.select(source[change.indices] >= 0).scale_columns(1 / scale)
    known = known._replace(indices=source[known.indices], width=len(items))
    moved = change.to_dense() * before
    moved[:, items] -= times_dense_in_parallel(known, weights, pool) * (old.scale * diagonal)
    inner = np.diag(1 / signs) + change.to_scipy() @ moved.T
    solved = np.linalg.solve((inner + inner.T) / 2, moved)
    after = before - np.einsum("ri,ri->i", moved, solved)
    if not is_precise(new.ridge + new.x.column_sums(2), after.astype(np.float32)):
        return None

    columns = 1 / (new.scale * after)
    left, right, by_row, by_column = (
        np.ascontiguousarray(part, np.float32)
        for part in (
            (moved * new.scale).T,
            solved * columns,
            new.scale / scale,
            scale * before * columns,
        )
    )
    by_column[source < 0] = 0
    result = np.empty((n, n), np.float32)

    def fill(start: int, stop: int) -> None:
        np.matmul(left[start:stop], right, out=result[start:stop])
        _add_earlier(result, weights, source, by_row, by_column, start, stop)

    with blas_threads(1):
        pool.map(fill, n, 256)
    return result, after


def _change(old: System, new: System, users: Indices, items: Indices) -> tuple[CSR, Doubles]:
    """U and the diagonal of C. An item whose ridge has changed adds a unit row."""
    earlier = CSR.from_pairs(
        users[old.x.row_numbers()], items[old.x.indices], new.x.shape, old.x.values
    )
    changed = np.flatnonzero(np.diff((earlier.to_scipy() - new.x.to_scipy()).indptr))
    removed = changed[earlier.lengths[changed] > 0]
    raised = np.flatnonzero(new.ridge[items] != old.ridge)
    rows = [new.x.take(changed), earlier.take(removed), CSR.units(items[raised], new.x.width)]
    signs = np.ones(len(changed)), -np.ones(len(removed)), (new.ridge[items] - old.ridge)[raised]
    return CSR.stacked(rows), np.concatenate(signs)


@kernel
def _add_earlier(
    result: Floats,
    weights: Floats,
    source: Indices,
    by_row: Floats,
    by_column: Floats,
    start: int,
    stop: int,
) -> None:
    places = np.maximum(source, 0).astype(np.uint32)
    for i in range(start, stop):
        row = result[i]
        if source[i] >= 0:
            earlier, factor = weights[source[i]], by_row[i]
            for j in range(len(row)):
                row[j] += factor * by_column[j] * earlier[places[j]]
        row[i] = 0
