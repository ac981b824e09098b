"""A weighted sum of other models' scores."""

from dataclasses import dataclass

import numpy as np

from recsmith.arrays import Floats, lengths_of
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Changes, Request, Scorer


@dataclass(frozen=True, eq=False)
class Mixture(Scorer):
    """Each member's scores for a user are scaled to unit length over the whole catalogue, so
    neither a model's units nor a filter changes its say.
    """

    rankers: tuple[Ranker, ...]
    weights: tuple[float, ...]
    uses_blas = True
    relates_items = False

    @property
    def members(self) -> tuple[Ranker, ...]:
        return self.rankers

    def scores(self, request: Request) -> Floats:
        total = self.member_scores(request, 0, self.weights[0])
        for at in range(1, len(self.members)):
            total += self.member_scores(request, at, self.weights[at])
        return total

    def member_scores(self, request: Request, at: int, weight: float = 1.0) -> Floats:
        member = self.members[at]
        scores = member.scorer.to_probabilities(member.scores(request))
        scores *= (np.float32(weight) / np.maximum(lengths_of(scores), np.float32(1e-18)))[:, None]
        unknown = request.n_items - scores.shape[1]  # new items, which it cannot place
        return np.pad(scores, ((0, 0), (0, unknown))) if unknown else scores

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> "Mixture | None":
        grown = [member.with_items(table, new, run) for member in self.members]
        members = tuple(a or b for a, b in zip(grown, self.members, strict=True))
        return Mixture(members, self.weights) if any(grown) else None

    def with_changes(self, changes: Changes) -> "Mixture":
        return Mixture(tuple(each.with_changes(changes) for each in self.members), self.weights)

    def rows_at_once(self, items: int) -> int:
        return max(member.scorer.rows_at_once(items) for member in self.members)

    def for_similar_items(self) -> Scorer:
        """The weightiest member that relates all items speaks for all."""
        widest = max(len(member.popularity) for member in self.members)
        able = [
            pair
            for pair in zip(self.weights, self.members, strict=True)
            if pair[1].scorer.relates_items and len(pair[1].popularity) == widest
        ]
        return max(able, key=lambda pair: pair[0])[1].scorer.for_similar_items() if able else self
