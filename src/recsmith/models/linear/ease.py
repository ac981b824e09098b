"""EASE (Steck 2019): minimise |X - XS|^2 + l2 |S|^2 with a zero diagonal.

    P = (X' D_u^-b X + diag(l2 + p / (1 - p) n_i))^-1       D_u: user counts
    S_ij = -P_ij / P_jj,  S_jj = 0
    S <- D_i^a S D_i^-a                                     D_i: item counts; rows are input items

p is `dropout` (EDLAE, Steck 2020); a and b are `item_norm` and `user_norm` (DAN, Park et al. 2025).
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsmith.arrays import Doubles
from recsmith.data.interactions import Interactions
from recsmith.kernels.csr import CSR
from recsmith.kernels.inverse import Algebra, invert_negated
from recsmith.kernels.ridge import precisions, singular
from recsmith.kernels.ridge_update import System
from recsmith.models.linear.solvers import RidgeModel
from recsmith.models.settings import Range, log_range, one_of, setting


@dataclass(frozen=True, kw_only=True)
class EASE(RidgeModel):
    """A linear autoencoder in closed form. Hard to beat, and the first model to try."""

    name = "ease"

    l2: float = setting(
        500.0, "Strength of the ridge penalty.", log_range(1, 5000), above=0, penalty=True
    )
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

    def system(self, x: CSR, data: Interactions) -> System:
        ridge = np.full(x.width, self.l2)
        if self.dropout:
            ridge += self.dropout / (1 - self.dropout) * x.column_sums(2)
        if self.user_norm:
            x = x.scale_rows(np.maximum(x.lengths, 1) ** (-self.user_norm / 2))
        return System(x, ridge, scale=data.item_counts.astype(np.float64) ** self.item_norm)

    @staticmethod
    def closed_form(
        gram: Callable[[type[np.floating]], Any], ridge: Doubles, scale: Doubles, algebra: Algebra
    ) -> tuple[Any, Doubles]:
        # Every step overwrites the one items x items matrix, on the CPU or a GPU.
        for precision in precisions(len(ridge), algebra):
            matrix = gram(precision)  # G = X'X
            algebra.diagonal(matrix, plus=ridge)  # G + diag(ridge)
            if invert_negated(matrix, algebra):  # -P
                p_jj = -algebra.diagonal(matrix).astype(np.float64)
                algebra.mirror(matrix, scale, 1 / (scale * p_jj))  # S_ij = -P_ij / P_jj, scaled
                algebra.diagonal(matrix, plus=-algebra.diagonal(matrix))  # S_jj = 0
                return matrix, p_jj
            del matrix  # float32 was not precise enough, and float64 needs the memory
        raise singular()

    @property
    def gram_key(self) -> Hashable:
        return self.weighting, self.user_norm
