"""A weighted sum of other models' scores, or of their reciprocal ranks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsmith.arrays import Floats, Longs, Mask, lengths_of
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales
from recsmith.scoring.candidates import MIN_LENGTH, MemberScores, SecondStage
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request, Scorer

RANK_OFFSET = np.float32(30)


def fused(member: MemberScores, candidates: CSR, by_rank: bool) -> Floats:
    """A member's say on each candidate, which neither its units nor a filter changes."""
    if not by_rank:
        return member.shares(candidates)
    return 1 / (RANK_OFFSET + member.ranks(candidates, member.scores(candidates)))


@dataclass(frozen=True, eq=False)
class Mixture(SecondStage):
    """With `of_all`, which is only for sums of scores, every item is a candidate."""

    weights: tuple[float, ...]
    by_rank: bool = False
    of_all: bool = True

    def rescore(self, request: Request, members: Sequence[MemberScores], candidates: CSR) -> Floats:
        total = np.zeros(len(candidates.indices), np.float32)
        for weight, member in zip(self.weights, members, strict=True):
            total += np.float32(weight) * fused(member, candidates, self.by_rank)
        return total

    def scores(self, request: Request) -> Floats:
        if self.by_rank:
            return super().scores(request)
        total = np.zeros((len(request.users), request.n_items), np.float32)
        for weight, member in zip(self.weights, self.members, strict=True):
            scores = member.scorer.to_probabilities(member.scores(request))
            scores *= (np.float32(weight) / np.maximum(lengths_of(scores), MIN_LENGTH))[:, None]
            total[:, : scores.shape[1]] += scores  # it may not know the new items
        return total

    def can_score(self, request: Request) -> Mask:
        """Where a member that has a say can. They read only which entries the matrix has."""
        able = np.zeros(len(request.users), bool)
        for weight, member in zip(self.weights, self.members, strict=True):
            if weight and not able.all():
                known = request.matrix.resized(len(member.popularity))
                able |= member.scorer.can_score(request._replace(matrix=known))
        return able

    def best(self, request: Request, trend: Scales | None, keys: Longs) -> bool:
        return (Scorer if self.of_all else SecondStage).best(self, request, trend, keys)

    def candidates(self, request: Request, k: int) -> CSR | None:
        return None if self.of_all else super().candidates(request, k)

    def rows_at_once(self, items: int) -> int:
        return max(member.scorer.rows_at_once(items) for member in self.members)

    def _by_say(self) -> Sequence[Ranker]:
        return [self.members[at] for at in np.argsort(np.negative(self.weights), kind="stable")]
