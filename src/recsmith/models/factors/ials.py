"""Implicit alternating least squares (Hu et al. 2008) in the form of Rendle et al. 2022:

    sum over events x (u.v - 1)^2 + unobserved * sum over all pairs (u.v)^2
        + l2 * sum over users and items f / mean(f) * |vector|^2

f is (own events + unobserved * all on the other side) ^ scaling. Dividing by its mean lets one l2
suit logs of any size.
"""

from dataclasses import dataclass

import numpy as np

from recsmith.arrays import Floats
from recsmith.errors import TrainingError
from recsmith.kernels.csr import CSR
from recsmith.kernels.least_squares import Penalty, improve_rows, solved_rows
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import log_range, one_of, setting
from recsmith.runtime.executor import Executor
from recsmith.runtime.memory import require_memory
from recsmith.runtime.threads import blas_threads
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import LeastSquares

STEPS_PER_EPOCH = 2
INITIAL_LENGTH = 0.1


@dataclass(frozen=True, kw_only=True)
class IALS(Model):
    """Matrix factorisation in which every pair that is not an event counts a little as a no."""

    name = "ials"

    factors: int = setting(
        64, "The length of user and item vectors.", one_of(32, 64, 128, 256), least=1
    )
    epochs: int = setting(15, "Passes over users and items.", least=1)
    unobserved: float = setting(
        0.1, "The weight of every pair as a no.", log_range(0.01, 1), above=0
    )
    l2: float = setting(
        5.0, "The mean strength of the ridge penalty.", log_range(0.5, 30), above=0, penalty=True
    )
    scaling: float = setting(1.0, "The power of frequency in the penalty; 0 is Hu's.", below=2)

    @property
    def stochastic(self) -> bool:
        return True

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        size = 4.0 * self.factors * (2 * x.n_rows + x.width + 8 * self.factors)
        require_memory(size, f"iALS with {self.factors:,} factors", "use fewer factors")
        penalty, by_item, pool = self._penalty(x), x.transposed(), context.executor
        items = np.random.default_rng(context.run.seed).standard_normal(
            (x.width, self.factors), np.float32
        )
        items *= INITIAL_LENGTH / np.sqrt(self.factors)
        users = np.zeros((x.n_rows, self.factors), np.float32)
        with blas_threads(1):  # its idle threads would spin on the cores of our kernels
            for _ in pool.loop(range(self.epochs)):
                for rows, own, others in (x, users, items), (by_item, items, users):
                    spectrum = _rotate(pool, others, own)
                    improve_rows(rows, others, spectrum, penalty, own, STEPS_PER_EPOCH, pool)
            spectrum = _rotate(pool, items)
        encoder = LeastSquares(
            items, spectrum, penalty, solved_rows(x, items, spectrum, penalty, pool), x.row_sums()
        )
        return Fitted(Embedding(encoder, items))

    def _penalty(self, x: CSR) -> Penalty:
        users = x.row_sums() + self.unobserved * x.width
        items = x.column_sums() + self.unobserved * x.n_rows
        mean = float(np.mean(np.concatenate((users, items)) ** self.scaling))
        return Penalty(self.unobserved, self.l2 / mean, self.scaling)


def _rotate(pool: Executor, vectors: Floats, *partners: Floats) -> Floats:
    """Rotate all in place, which changes no score, until `vectors` has a diagonal Gram matrix."""
    gram = sum(
        pool.map(
            lambda a, b: (vectors[a:b].T @ vectors[a:b]).astype(np.float64), len(vectors), 4096
        )
    )
    if not np.isfinite(gram).all():
        raise TrainingError("iALS diverged; raise its l2, or use smaller weights.")
    spectrum, axes = (part.astype(np.float32) for part in np.linalg.eigh(gram))
    for each in (vectors, *partners):

        def turn(start: int, stop: int, each: Floats = each) -> None:
            each[start:stop] = each[start:stop] @ axes

        pool.map(turn, len(each), 4096)
    return np.asarray(np.maximum(spectrum, 0))
