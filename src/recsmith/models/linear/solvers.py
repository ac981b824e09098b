"""Chooses how and where EASE's system is solved, and shares the Gram matrix between trials.

The choices are an update of earlier weights, the closed form on the CPU or a GPU, an exact solver
over the users where they are few, and a sparse approximation for a large catalogue.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from recsmith.arrays import Array, Doubles
from recsmith.data.interactions import Interactions
from recsmith.errors import TooLargeError
from recsmith.kernels.csr import CSR
from recsmith.kernels.inverse import Algebra, HostAlgebra
from recsmith.kernels.products import lower_gram
from recsmith.kernels.ridge import TOO_LARGE, factored_bytes, factored_weights, sparse_weights
from recsmith.kernels.ridge_update import System, updated_weights
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import setting
from recsmith.runtime.devices import resolve_device, run_on_device
from recsmith.runtime.executor import SERIAL, Executor
from recsmith.runtime.memory import fits, require_memory
from recsmith.runtime.options import Run
from recsmith.scoring.linear import DenseWeights, FactoredWeights, SparseWeights

# This many operations take about a minute on two cores.
MAX_EXACT_OPERATIONS = 22_000**3
# The CPU finishes a smaller job before PyTorch has been imported and a GPU set up.
MIN_DEVICE_OPERATIONS = 10_000**3
MAX_WEIGHTS = 150_000_000
DIAGONAL = "inverse_diagonal"

#: The exact solver works on this whole matrix, and the sparse one on each item's neighbours.
Solver = Literal["auto", "exact", "sparse"]


@dataclass(frozen=True, kw_only=True)
class RidgeModel(Model):
    """Fits a model that regresses each item on all the others, with the solver that suits it."""

    solver: Solver = setting(
        "auto",
        "Exact needs items x items of memory; auto is exact up to 22,000 items or 17,000 users.",
    )
    neighbours: int | None = setting(
        None,
        "The weights an item keeps under the sparse solver: 400, and fewer past 375,000 items.",
        least=1,
    )

    @abstractmethod
    def system(self, x: CSR, data: Interactions) -> System:
        """Return the matrix, ridge and scale that the settings ask for."""

    @staticmethod
    @abstractmethod
    def closed_form(
        gram: Callable[[type[np.floating]], Any], ridge: Doubles, scale: Doubles, algebra: Algebra
    ) -> tuple[Any, Doubles]:
        """Return the weights and the diagonal of P. `gram` gives the lower triangle of X'X."""

    @property
    @abstractmethod
    def gram_key(self) -> Hashable:
        """The settings that change the Gram matrix."""

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        if self.solver == "auto":
            on_gpu = _device(shape, run.device) != "cpu" and _fits_gpu(shape[1], run.device)
            quick = on_gpu or _operations(shape) <= MAX_EXACT_OPERATIONS
            size = min(factored_bytes(*shape), 4.0 * shape[1] ** 2)
            solver: Solver = "exact" if quick and fits(size) else "sparse"
            return replace(self, solver=solver).resolved(shape, run)
        return (
            replace(self, neighbours=self._n_neighbours(shape[1]))
            if self.solver == "sparse"
            else self
        )

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        system = self.system(x, context.data)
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

    def _updated(self, system: System, context: FitContext) -> Fitted | None:
        """Update the earlier model's weights, or return None if solving afresh is better."""
        earlier, data = context.warm_start, context.data
        if not (earlier and earlier.state and isinstance(scorer := earlier.scorer, DenseWeights)):
            return None
        before = earlier.data
        moves = data.users.locate(before.users), data.items.locate(before.items)
        old = self.system(self.weighting.matrix(before), before)
        found = updated_weights(
            scorer.weights, earlier.state[DIAGONAL], old, system, *moves, context.executor
        )
        return found and Fitted(
            DenseWeights(found[0]), "EASE was updated exactly.", state={DIAGONAL: found[1]}
        )

    def _exact(self, system: System, context: FitContext, device: str) -> Fitted | None:
        """Solve exactly, or return None if the solver is auto and that would take too long."""
        x, ridge, scale = system
        if device != "cpu":
            return self._on_gpu(system, device, context.executor)
        if self.solver == "auto" and _operations(x.shape) > MAX_EXACT_OPERATIONS:
            return None
        if _has_few_users(x.shape):
            scorer = FactoredWeights(*factored_weights(x, ridge, scale, context.executor))
            return Fitted(scorer, f"EASE took the exact solver, over its {x.n_rows:,} users.")
        gram = partial(gram_of, x, self.gram_key, context)
        weights, diagonal = self.closed_form(gram, ridge, scale, HostAlgebra(context.executor))
        dense = DenseWeights(weights.astype(np.float32, copy=False))
        return Fitted(dense, "EASE took the exact solver.", state={DIAGONAL: diagonal})

    def _on_gpu(self, system: System, device: str, executor: Executor) -> Fitted:
        """The weights come back to the host, so the model is like any other."""
        from recsmith.kernels.device_algebra import DeviceAlgebra, full_precision, to_host

        x, ridge, scale = system
        require_memory(4.0 * x.width**2, f"Exact EASE on {x.width:,} items", TOO_LARGE)
        algebra = DeviceAlgebra(device, executor)
        with full_precision():
            weights, diagonal = self.closed_form(
                partial(algebra.lower_gram, x), ridge, scale, algebra
            )
        note = f"EASE took the exact solver, on {device}."
        return Fitted(DenseWeights(to_host(weights, executor)), note, state={DIAGONAL: diagonal})

    def _sparse(self, x: CSR, ridge: Doubles, scale: Doubles, executor: Executor) -> Fitted:
        kept = self._n_neighbours(x.width)
        weights = sparse_weights(x, ridge, kept, executor)
        if (scale != 1).any():
            weights = weights.scale_rows(scale).scale_columns(1 / scale)
        return Fitted(
            SparseWeights(weights), f"EASE took the sparse solver, with {kept} neighbours an item."
        )

    def _n_neighbours(self, n_items: int) -> int:
        return self.neighbours or max(20, min(400, MAX_WEIGHTS // n_items))


def gram_of(
    x: CSR, key: Hashable, context: FitContext, precision: type[np.floating] = np.float32
) -> Array:
    """Return the lower triangle of X'X for the caller to overwrite. It is cached under `key`."""
    # The cached matrix, this copy and the best trial's weights must leave room for other models.
    if context.cache is None or precision is not np.float32 or not fits(4 * 4.0 * x.width**2):
        return lower_gram(x, context.executor, precision)
    return context.cached("gram", key, lambda: lower_gram(x, context.executor)).copy()


def _has_few_users(shape: tuple[int, int]) -> bool:
    return factored_bytes(*shape) < 4.0 * shape[1] ** 2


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
