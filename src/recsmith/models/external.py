"""Any object with `fit(X)` and `score(X)` on SciPy matrices, as a model."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from recsmith.arrays import Array, Floats
from recsmith.errors import SettingError, TrainingError, first_line
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import settings_of
from recsmith.scoring.scorer import Request, Scorer

SCORES_AT_ONCE = 1 << 23
N_CHECKED = 100


@dataclass(frozen=True, kw_only=True)
class External(Model):
    """Every fit is of a copy of `prototype`, so none can learn from an earlier one."""

    prototype: ClassVar[Any]
    simple = savable = False

    @staticmethod
    def of(prototype: Any) -> "External":
        """A class of its own holds the object, which is no setting."""
        name = type(prototype).__name__
        kind: type[External] = type(name, (External,), {"name": name})
        kind.prototype = prototype
        return kind()

    @property
    def fixed(self) -> frozenset[str]:
        return frozenset(settings_of(type(self)))

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        try:
            model = copy.deepcopy(self.prototype)
        except (TypeError, RuntimeError) as error:
            raise SettingError(
                f"{self.name} cannot be copied for each fit ({first_line(error)}); make that part "
                "of it in its fit method."
            ) from error
        model.fit(_to_scipy(x))
        return Fitted(ExternalScorer(model))


@dataclass(frozen=True, eq=False)
class ExternalScorer(Scorer):
    model: Any
    relates_items = uses_threads = False  # nothing is known of its thread safety

    def scores(self, request: Request) -> Floats:
        found, shape = self.model.score(_to_scipy(request.matrix)), request.matrix.shape
        if hasattr(found, "toarray") or np.shape(found) != shape:
            raise TrainingError(
                f"{type(self.model).__name__}.score must return a dense array of the shape "
                f"{shape}, not a {type(found).__name__} of the shape {np.shape(found)}."
            )
        scores, blocked = np.array(found, order="C"), request.blocked
        finite = np.isfinite(scores)
        finite[blocked.row_numbers(), blocked.indices] = True  # these may be masked with -inf
        if not finite.all():
            raise TrainingError(f"{type(self.model).__name__}.score gave NaN or infinity.")
        return _in_float32(np.nan_to_num(scores, copy=False, posinf=0, neginf=0))

    def rows_at_once(self, items: int) -> int:
        return max(1, SCORES_AT_ONCE // items)


def _in_float32(scores: Array) -> Floats:
    """Rows whose best scores float32 cannot tell apart, such as Unix times, become their ranks."""
    rounded = scores.astype(np.float32, copy=False)
    if scores.dtype != np.float32:
        n_best = min(N_CHECKED, scores.shape[1])
        best = np.sort(np.partition(scores, -n_best)[:, -n_best:])
        differ = best[:, 1:] != best[:, :-1]
        merged = differ & (np.diff(best.astype(np.float32)) == 0)
        for row in np.flatnonzero(2 * merged.sum(axis=1) > differ.sum(axis=1)):
            rounded[row] = np.unique(scores[row], return_inverse=True)[1]
    return rounded


def _to_scipy(x: CSR) -> Any:
    """A copy, which may be changed. Many libraries refuse SciPy's newer sparse arrays."""
    from scipy.sparse import csr_matrix

    return csr_matrix(x.to_scipy(), copy=True)
