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
    """The history's own weights, plus `mix` times `popularity`, which goes from 0 to 1.

    With no `mix`, popularity still breaks ties and orders the other items.
    """

    popularity: Floats
    mix: float = 0.0
    relates_items = False

    def can_score(self, request: Request) -> Mask:
        """With all of a user's own items ruled out, only popularity is left: the fallback."""
        return request.matrix.without(request.blocked).lengths > 0

    def scores(self, request: Request) -> Floats:
        histories = request.matrix
        # The tie-breaker is far below any decayed weight, so that no item passes a user's own.
        rest = self.popularity * np.float32(self.mix or 1e-20)
        scores = np.repeat(rest[None], histories.n_rows, axis=0)
        nudge = 1 + np.float32(1e-3) * self.popularity[histories.indices]
        scores[histories.row_numbers(), histories.indices] += histories.values * nudge
        return scores
