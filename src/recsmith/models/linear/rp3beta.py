"""RP3beta (Paudel et al. 2016): a walk from item i through a user u to item j.

W_ij = sum over u of (x_ui / n_i)^alpha (x_uj / n_u)^alpha / n_j^beta
"""

from dataclasses import dataclass

import numpy as np

from recsmith.kernels.csr import CSR
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import Range, log_range, one_of, setting
from recsmith.scoring.linear import SparseWeights


@dataclass(frozen=True, kw_only=True)
class RP3Beta(Model):
    """A random walk over items and users that holds back popular items. With beta=0, P3alpha."""

    name = "rp3beta"

    neighbours: int = setting(
        200, "How many targets each item keeps.", log_range(10, 1000), least=1
    )
    alpha: float = setting(
        0.8, "The power of each step's probability.", Range(0.2, 1.4, step=0.05), below=4
    )
    beta: float = setting(
        0.4, "The power of the target's popularity that divides.", Range(0, 0.8, step=0.05), below=4
    )
    normalise: bool = setting(
        False, "Scale each item's weights to add up to 1.", one_of(False, True)
    )

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        by_item = x.transposed()
        divisor = Divisor.of(np.ones(x.width), by_item.row_sums() ** self.beta)
        weights = strongest(
            self._steps(by_item), self._steps(x), self.neighbours, divisor, context.executor
        )
        return Fitted(SparseWeights(_shares(weights) if self.normalise else weights))

    def _steps(self, rows: CSR) -> CSR:
        return rows.with_values(_shares(rows).values ** np.float32(self.alpha))


def _shares(rows: CSR) -> CSR:
    return rows.scale_rows(1 / np.maximum(rows.row_sums(), 1e-30))
