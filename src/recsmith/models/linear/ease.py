"""EASE (Steck 2019): minimise |X - XS|^2 + l2 |S|^2 with a zero diagonal.

    P = (X' D_u^-b X + diag(l2 + p / (1 - p) n_i))^-1       D_u: user counts
    S_ij = -P_ij / P_jj,  S_jj = 0
    S <- D_i^a S D_i^-a                                     D_i: item counts; rows are input items

p is `dropout` (EDLAE, Steck 2020); a and b are `item_norm` and `user_norm` (DAN, Park et al. 2025).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from recsmith.arrays import Doubles
from recsmith.data.interactions import Interactions
from recsmith.errors import TooLargeError
from recsmith.kernels import ridge as solvers
from recsmith.kernels.csr import CSR
from recsmith.kernels.host_algebra import HostAlgebra
from recsmith.kernels.ridge_update import System, updated_weights
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.linear.gram import Solver, gram_of
from recsmith.models.settings import Range, log_range, one_of, setting
from recsmith.runtime.devices import resolve_device, run_on_device
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.runtime.memory import fits, require_memory
from recsmith.runtime.options import Run
from recsmith.scoring.linear import DenseWeights, FactoredWeights, SparseWeights

# The arithmetic of about a minute on two cores.
MAX_EXACT_OPERATIONS = 22_000**3
# Less than this is done before PyTorch has been imported and a GPU set up.
MIN_DEVICE_OPERATIONS = 10_000**3
MAX_WEIGHTS = 150_000_000
DIAGONAL = "inverse_diagonal"


@dataclass(frozen=True, kw_only=True)
class EASE(Model):
    """A linear autoencoder in closed form. Hard to beat, and the first model to try."""

    name = "ease"

    l2: float = setting(500.0, "Strength of the ridge penalty.", log_range(1, 5000), above=0)
    dropout: float = setting(
        0.0,
        "Penalises items by their count, as dropping this share of the input would.",
        one_of(0, 0.05, 0.1, 0.2, 0.3, 0.5),
        below=1,
    )
    item_norm: float = setting(
        0.0,
        "Above 0 favours rare items, and below 0 popular ones.",
        Range(-0.2, 0.3, step=0.05),
        least=-1,
        below=1,
    )
    user_norm: float = setting(
        0.0, "Makes long histories count less.", one_of(0, 0.15, 0.3, 0.5, 0.7), below=2
    )
    solver: Solver = setting(
        "auto",
        "Exact needs items x items of memory; auto is exact up to 22,000 items or 17,000 users.",
    )
    neighbours: int | None = setting(
        None,
        "The weights an item keeps under the sparse solver: 400, and fewer past 375,000 items.",
        least=1,
    )

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        if self.solver == "auto":
            on_gpu = _device(shape, run.device) != "cpu" and _fits_gpu(shape[1], run.device)
            quick = on_gpu or _operations(shape) <= MAX_EXACT_OPERATIONS
            size = min(solvers.factored_bytes(*shape), 4.0 * shape[1] ** 2)
            solver: Solver = "exact" if quick and fits(size) else "sparse"
            return replace(self, solver=solver).resolved(shape, run)
        return replace(self, neighbours=self._kept(shape[1])) if self.solver == "sparse" else self

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        system = self._system(x, context.data)
        if self.solver != "sparse":
            try:
                if fitted := self._updated(system, context) or run_on_device(
                    _device(x.shape, context.run.device),
                    "Exact EASE",
                    partial(self._exact, system, context),
                    if_it_fits=True,
                ):
                    return fitted
            except TooLargeError:
                if self.solver == "exact":
                    raise
        return self._sparse(*system, context.executor)

    def _system(self, x: CSR, data: Interactions) -> System:
        ridge = np.full(x.width, self.l2)
        if self.dropout:
            ridge += self.dropout / (1 - self.dropout) * x.column_sums(2)
        if self.user_norm:
            x = x.scale_rows(np.maximum(x.lengths, 1) ** (-self.user_norm / 2))
        return System(x, ridge, data.item_counts.astype(np.float64) ** self.item_norm)

    def _updated(self, system: System, context: FitContext) -> Fitted | None:
        """From the earlier weights, where there are any and few users have changed."""
        earlier, data = context.warm_start, context.data
        if not (earlier and earlier.state and isinstance(scorer := earlier.scorer, DenseWeights)):
            return None
        before = earlier.data
        moves = data.users.locate(before.users), data.items.locate(before.items)
        old = self._system(self.weighting.matrix(before), before)
        found = updated_weights(
            scorer.weights, earlier.state[DIAGONAL], old, system, *moves, context.executor
        )
        return found and Fitted(
            DenseWeights(found[0]), "EASE was updated exactly.", state={DIAGONAL: found[1]}
        )

    def _exact(self, system: System, context: FitContext, device: str) -> Fitted | None:
        """None where the solver is auto and this would take too long."""
        x, ridge, scale = system
        if device != "cpu":
            return _on_gpu(x, ridge, scale, device, context.executor)
        if self.solver == "auto" and _operations(x.shape) > MAX_EXACT_OPERATIONS:
            return None
        if _has_few_users(x.shape):
            scorer = FactoredWeights(*solvers.factored_weights(x, ridge, scale, context.executor))
            return Fitted(scorer, f"EASE took the exact solver, over its {x.n_rows:,} users.")
        gram = partial(gram_of, x, (self.weighting, self.user_norm), context)
        weights, diagonal = solvers.dense_weights(gram, ridge, scale, HostAlgebra(context.executor))
        dense = DenseWeights(weights.astype(np.float32, copy=False))
        return Fitted(dense, "EASE took the exact solver.", state={DIAGONAL: diagonal})

    def _sparse(self, x: CSR, ridge: Doubles, scale: Doubles, executor: Executor) -> Fitted:
        kept = self._kept(x.width)
        weights = solvers.sparse_weights(x, ridge, kept, executor)
        if self.item_norm:
            weights = weights.scale_rows(scale).scale_columns(1 / scale)
        return Fitted(
            SparseWeights(weights), f"EASE took the sparse solver, with {kept} neighbours an item."
        )

    def _kept(self, n_items: int) -> int:
        return self.neighbours or max(20, min(400, MAX_WEIGHTS // n_items))


def _has_few_users(shape: tuple[int, int]) -> bool:
    return solvers.factored_bytes(*shape) < 4.0 * shape[1] ** 2


def _operations(shape: tuple[int, int]) -> int:
    return 2 * shape[0] ** 3 if _has_few_users(shape) else shape[1] ** 3


def _device(shape: tuple[int, int], given: str) -> str:
    is_small = _has_few_users(shape) or _operations(shape) < MIN_DEVICE_OPERATIONS
    return "cpu" if given == "auto" and is_small else given


def _fits_gpu(n_items: int, given: str) -> bool:
    if (device := resolve_device(given)) == "cpu":
        return False
    from recsmith.kernels.device_algebra import DeviceAlgebra

    return 4.0 * n_items**2 <= DeviceAlgebra(device, SERIAL).available_bytes()


def _on_gpu(x: CSR, ridge: Doubles, scale: Doubles, device: str, executor: Executor) -> Fitted:
    """The weights come back to the host, so the model is like any other."""
    from recsmith.kernels.device_algebra import DeviceAlgebra, full_precision, to_host

    require_memory(4.0 * x.width**2, f"Exact EASE on {x.width:,} items", solvers.TOO_LARGE)
    algebra = DeviceAlgebra(device, executor)
    with full_precision():
        weights, diagonal = solvers.dense_weights(
            partial(algebra.lower_gram, x), ridge, scale, algebra
        )
    note = f"EASE took the exact solver, on {device}."
    return Fitted(DenseWeights(to_host(weights, executor)), note, state={DIAGONAL: diagonal})
