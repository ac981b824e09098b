"""SLIM (Ning and Karypis 2011). For each item j:

minimise 1/2 |x_j - Xw|^2 + l1 |w|_1 + l2/2 |w|^2,  with w >= 0 and w_j = 0
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsmith.arrays import Doubles, Floats, Indices
from recsmith.kernels.csr import CSR
from recsmith.kernels.descent import descend
from recsmith.kernels.inverse import HostAlgebra
from recsmith.kernels.neighbourhoods import neighbourhoods
from recsmith.kernels.regressions import regress
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.linear.solvers import Solver, gram_of
from recsmith.models.settings import log_range, setting
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.runtime.memory import fits, require_memory
from recsmith.runtime.options import Run
from recsmith.scoring.linear import SparseWeights

MAX_DENSE_ITEMS = 12_000
MAX_CANDIDATES = 300_000_000


@dataclass(frozen=True, kw_only=True)
class SLIM(Model):
    """Each item as a sparse, non-negative mix of the others. Near EASE, and much smaller."""

    name = "slim"

    l1: float = setting(
        1.0, "Strength of the penalty that sets weights to zero.", log_range(0.05, 10), penalty=True
    )
    l2: float = setting(200.0, "Strength of the ridge penalty.", log_range(5, 3000), penalty=True)
    solver: Solver = setting(
        "auto", "Exact needs items x items of memory; auto is exact up to 12,000 items."
    )
    neighbours: int | None = setting(
        None,
        "The candidates for each item's weights under the sparse solver: 300, and fewer past "
        "500,000 items. With this, auto is sparse.",
        least=1,
    )

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        n_items = shape[1]
        small = self.neighbours is None and n_items <= MAX_DENSE_ITEMS and fits(8.0 * n_items**2)
        if self.solver == "exact" or (self.solver == "auto" and small):
            return replace(self, solver="exact")
        most = self.neighbours or max(20, min(300, MAX_CANDIDATES // (2 * n_items)))
        return replace(self, solver="sparse", neighbours=most)

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        chosen = self.resolved(x.shape, context.run)
        if chosen.solver == "exact" or (most := chosen.neighbours) is None:
            require_memory(
                8.0 * x.width**2, f"Exact SLIM on {x.width:,} items", "use solver=sparse"
            )
            return Fitted(SparseWeights(self._on_whole_gram(x, context)))
        groups = neighbourhoods(x, most, 3 * most, context.executor, self.l1)
        weights = regress(x, groups, self._on_local_gram, most, context.executor)
        return Fitted(
            SparseWeights(weights), f"SLIM chose among each item's {most} strongest neighbours."
        )

    def _on_whole_gram(self, x: CSR, context: FitContext) -> CSR:
        gram = _mirrored(gram_of(x, (self.weighting, 0.0), context), context.executor)
        latest: list[CSR] = context.cached("slim", None, list)  # each trial starts from the last
        blocks: dict[int, CSR] = {}
        shared = gram, latest.pop() if latest else None
        context.executor.spread(self._on_block, shared, x.width, 32, blocks.__setitem__)
        latest.append(CSR.stacked([blocks[start] for start in sorted(blocks)]))
        return latest[0].transposed()

    def _on_block(self, shared: tuple[Floats, CSR | None], start: int, stop: int) -> CSR:
        gram, earlier = shared
        weights = (
            earlier.block(start, stop) if earlier else CSR.empty(stop - start, len(gram))
        ).to_dense()
        descend(gram, start, self.l1, self.l2, weights)
        return CSR.from_dense(weights)

    def _on_local_gram(self, gram: Doubles, items: Indices, targets: int) -> Floats:
        weights = np.zeros((targets, len(items)), np.float32)
        descend(
            _mirrored(gram.astype(np.float32), SERIAL),
            len(items) - targets,
            self.l1,
            self.l2,
            weights,
        )
        return weights


def _mirrored(lower: Floats, executor: Executor) -> Floats:
    HostAlgebra(executor).mirror(lower, np.ones(len(lower)), np.ones(len(lower)))
    return lower
