"""score = the sum over members m of weight_m * s_m / |s_m|, or of weight_m / (30 + rank_m).

The weights are found on held-out events. Members that fail in different ways gain most, so the
next one is that which adds most to the mix, and not the next best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from recsmith.arrays import Array, Doubles, Floats
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting
from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.kernels.pairs import place_hits
from recsmith.models.base import FitContext, Fitted
from recsmith.models.ensembles.base import Ensemble, NoGainError, Tuned
from recsmith.models.settings import listed, setting
from recsmith.runtime.clock import OutOfTimeError
from recsmith.scoring.candidates import MemberScores
from recsmith.scoring.mixture import Mixture, fused
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request

Fusion = Literal["scores", "ranks"]
FUSIONS: tuple[Fusion, ...] = ("scores", "ranks")

MIN_WEIGHING_CASES, WEIGHING_CASES = 3000, 10_000
# Weighing a member takes about so many times as long as its lists do.
RANKINGS_PER_MEMBER = 2.5
# Up to this many items, scoring them all costs no more than choosing candidates.
SMALL_CATALOGUE = 5000
STEPS = (0.5, 0.3, 0.15, 0.07)
MAX_MEMBERS = 3
# Less than the first is not worth serving one more model for, and less than the second is noise.
MIN_MEMBER_GAIN, MIN_GAIN = 1.002, 1.0003


def _weights(value: Any) -> tuple[float, ...] | None:
    try:
        weights = None if value is None else tuple(map(float, listed(value)))
        if weights is None or (all(0 <= weight < 1e6 for weight in weights) and any(weights)):
            return weights
    except (TypeError, ValueError):
        pass
    raise SettingError(
        f"The setting weights must be numbers of 0 or more, as 0.7,0.3, not {value!r}."
    )


@dataclass(frozen=True, kw_only=True)
class Blend(Ensemble):
    """A weighted sum of other models. `compare` makes one of the models that it has tuned."""

    name = "blend"

    weights: Any = setting(
        None, "One a member. By default, fitted on a held-out slice.", convert=_weights
    )
    fusion: Fusion = setting("scores", "What is added up: scaled scores, or reciprocal ranks.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and len(self.weights) != len(self.members):
            raise SettingError(f"A blend of {len(self.members)} members needs as many weights.")

    def combine(self, rankers: Sequence[Ranker], context: FitContext) -> Fitted:
        weights, by_rank = self.weights or self._held_out_weights(context), self.fusion == "ranks"
        of_all = not by_rank and max(len(each.popularity) for each in rankers) <= SMALL_CATALOGUE
        scorer = Mixture(
            tuple(rankers),
            weights,
            by_rank,
            of_all,
            n_candidates=self.candidates,
            repeats=context.repeats,
        )
        return Fitted(scorer, found={"weights": weights})

    def assemble(self, tuned: Sequence[Tuned], context: FitContext) -> tuple[Self, Doubles]:
        assert context.validation is not None
        tuned, evaluator = _affordable(tuned, context.validation, context.executor.seconds_left())
        search = WeightSearch([each.ranker for each in tuned], evaluator, self.candidates, context)
        fusion, weights = search.best(np.arange(len(evaluator)), FUSIONS)
        used = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        if len(used) < 2:
            raise NoGainError(f"No mix did better than {tuned[used[0]].model.name} alone.")
        quality = np.empty(len(evaluator))
        for half in (evaluator.case_users % 2 == side for side in range(2)):
            rows = np.flatnonzero(half)
            quality[rows] = search.quality(rows, *search.best(np.flatnonzero(~half), FUSIONS))
        members, weights = [tuned[at].model for at in used], weights[used].tolist()
        return self.like(evaluator.split, members=members, weights=weights, fusion=fusion), quality

    def reserved_share(self, split: Split) -> float:
        return 0.1

    def describe_settings(self) -> str:
        if not self.weights:
            return super().describe_settings()
        terms = (f"{w:.2f} {m.name}" for w, m in zip(self.weights, self.members, strict=True))
        return " + ".join(terms) + (", by rank" if self.fusion == "ranks" else "")

    def _held_out_weights(self, context: FitContext) -> tuple[float, ...]:
        """Equal ones, where the log is too small to hold anything out."""
        for evaluator, rankers in self.windows(context, WEIGHING_CASES):
            search = WeightSearch(rankers, evaluator, self.candidates, context)
            return tuple(search.best(np.arange(len(evaluator)), [self.fusion])[1].tolist())
        return (1 / len(self.members),) * len(self.members)


def _affordable(
    tuned: Sequence[Tuned], evaluator: Evaluator, seconds: float
) -> tuple[list[Tuned], Evaluator]:
    """The members and the cases that the time bears. Cases are given up before members are."""
    members, costs = list[Tuned](), 0.0  # in seconds a case
    for each in tuned:
        cost = RANKINGS_PER_MEMBER * each.rank_seconds / len(evaluator)
        if (costs + cost) * min(MIN_WEIGHING_CASES, len(evaluator)) < seconds:
            members.append(each)
            costs += cost
    if len(members) < 2:
        raise OutOfTimeError
    is_whole = costs * len(evaluator) < seconds
    return members, evaluator if is_whole else evaluator.first(int(seconds / costs))


class WeightSearch:
    """Scores only the items near the top of some member's list, once, so a try costs little."""

    def __init__(
        self, rankers: Sequence[Ranker], evaluator: Evaluator, n_ranked: int, context: FitContext
    ) -> None:
        self.evaluator, self.k = evaluator, context.k
        mixture = Mixture(tuple(rankers), (), n_candidates=n_ranked, repeats=context.repeats)

        def scored(_: int, piece: Request, members: list[MemberScores], listed: CSR) -> Any:
            both = [[fused(each, listed, f == "ranks") for each in members] for f in FUSIONS]
            return listed, np.array(both)

        widest = Weighting(new_items=any(each.weighting.new_items for each in rankers))
        request = evaluator.request(widest)._replace(executor=context.executor)
        lists, scores = zip(*mixture.map_candidates(scored, request, 2 * self.k), strict=True)
        self.candidates = listed = CSR.stacked(lists)
        self.scores: dict[Fusion, Floats] = dict(
            zip(FUSIONS, np.concatenate(scores, axis=2), strict=True)
        )
        self.is_hit = evaluator.truth.find(listed.row_numbers(), listed.indices) >= 0
        self.has_hit = listed.select(self.is_hit).lengths > 0

    def quality(self, rows: Array, fusion: Fusion, weights: Doubles) -> Doubles:
        """Of each of some of the cases."""
        values, some = np.zeros(len(rows)), self.has_hit[rows]
        rows = rows[some].astype(np.int32)
        lists = np.full((len(rows), min(self.k, self.candidates.width)), -1, np.int32)
        mix = self.scores[fusion], weights.astype(np.float32)
        place_hits(self.candidates, self.is_hit, *mix, rows, lists)
        values[some] = self.evaluator.case_values(lists, self.k, rows)
        return values

    def best(self, rows: Array, fusions: Sequence[Fusion]) -> tuple[Fusion, Doubles]:
        found = {fusion: self._climb(rows, fusion) for fusion in fusions}
        fusion = max(found, key=lambda each: found[each][0])
        return fusion, np.round(found[fusion][1], 3)

    def _climb(self, rows: Array, fusion: Fusion) -> tuple[float, Doubles]:
        """Start from the best member, and keep shifting weight to whichever raises quality most."""

        def total(weights: Doubles) -> float:
            return float(self.quality(rows, fusion, weights).sum())

        alone = np.eye(len(self.scores[fusion]))
        reached, weights = max(((total(each), each) for each in alone), key=lambda pair: pair[0])
        for step in STEPS:
            while True:
                room = np.count_nonzero(weights) < MAX_MEMBERS
                tries = (1 - step) * weights + step * alone[(weights > 0) | room]
                bars = np.where(tries[:, weights == 0].any(axis=1), MIN_MEMBER_GAIN, MIN_GAIN)
                totals = np.array([total(each) for each in tries])
                if (totals / bars).max() <= reached:
                    break
                reached, weights = totals[at := np.argmax(totals / bars)], tries[at]
        return reached, weights
