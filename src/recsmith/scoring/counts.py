"""Scores that only count."""

from dataclasses import dataclass

import numpy as np

from recsmith.arrays import Floats, Mask
from recsmith.scoring.scorer import Request, Scorer


@dataclass(frozen=True, eq=False)
class SameForAll(Scorer):
    values: Floats
    relates_items = False

    def scores(self, request: Request) -> Floats:
        return np.repeat(self.values[None], len(request.users), axis=0)


@dataclass(frozen=True, eq=False)
class OwnItems(Scorer):
    """The history's own weights, plus `mix` times `sales`. Both arrays go from 0 to 1.

    `popularity` breaks ties, and with no `mix` orders the other items.
    """

    popularity: Floats
    sales: Floats | None = None
    mix: float = 0.0
    relates_items = False

    def can_score(self, request: Request) -> Mask:
        """With all of a user's own items ruled out, only popularity is left: the fallback."""
        return request.matrix.without(request.blocked).lengths > 0

    def scores(self, request: Request) -> Floats:
        histories = request.matrix
        # The tie-breaker is far below any decayed weight, so that no item passes a user's own.
        rest = self.popularity * np.float32(1e-20)
        if self.mix and self.sales is not None:
            rest += self.sales * np.float32(self.mix)
        scores = np.repeat(rest[None], histories.n_rows, axis=0)
        nudge = 1 + np.float32(1e-3) * self.popularity[histories.indices]
        scores[histories.row_numbers(), histories.indices] += histories.values * nudge
        return scores
