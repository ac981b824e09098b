"""score = sum over members m of weight_m * s_m / |s_m|, with weights fitted on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsmith.arrays import Doubles, Floats, Indices
from recsmith.data import split
from recsmith.data.weighting import Weighting
from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.ensembles.base import Ensemble, NoGainError, as_members
from recsmith.models.settings import listed, setting
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.threads import blas_threads
from recsmith.scoring.mixture import Mixture
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request

WEIGHING_USERS = 10_000
# A blend scores every item for every user, also where its members need not.
MAX_SCORES = 10**10
SCORES_PER_CORE_SECOND = 4e8
STEPS = (0.5, 0.3, 0.15, 0.07)
MAX_MEMBERS = 3
# Less than this is noise, and not worth serving one more model for.
MIN_GAIN = 1.003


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
    """A weighted sum of other models. `compare` makes one of the best that it has tuned."""

    name = "blend"
    n_candidates = 4

    members: Any = setting("ease,item-knn", "The models, or their names.", convert=as_members)
    weights: Any = setting(
        None, "One a member. By default, fitted on a held-out slice.", convert=_weights
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and len(self.weights) != len(self.members):
            raise SettingError(f"A blend of {len(self.members)} members needs as many weights.")

    @property
    def weighting(self) -> Weighting:
        new_items = any(member.weighting.new_items for member in self.members)
        return Weighting(self.half_life, new_items=new_items)

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        if self.weights is not None or context.validation is not None:
            return super().fit(x, context)
        part = split.auto(context.data, seed=context.run.seed)
        evaluator = Evaluator(part, context.repeats, WEIGHING_USERS)
        found = self.fit(x, replace(context, data=part.train, validation=evaluator))
        return self.as_fitted(found).fit(x, context)

    def combine(self, rankers: Sequence[Ranker], context: FitContext) -> Fitted:
        weights = self.weights or tuple(mixture_weights(rankers, context).tolist())
        return Fitted(Mixture(tuple(rankers), weights), found={"weights": weights})

    def assemble(
        self, candidates: Sequence[tuple[Model, Ranker]], context: FitContext
    ) -> tuple[Self, Fitted]:
        weights = mixture_weights([ranker for _, ranker in candidates], context)
        used = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        members, rankers = zip(*(candidates[at] for at in used), strict=True)
        if len(used) < 2:
            raise NoGainError(f"No mix did better than {members[0].name} alone.")
        model = type(self)(members=members, weights=weights[used].tolist())
        return model, model.combine(rankers, context)

    def assembly_seconds(self, validation: Evaluator, test: Evaluator, threads: int) -> float:
        scores = (2 * len(validation) + len(test)) * len(test.split.train.items)
        return MAX_MEMBERS * scores / SCORES_PER_CORE_SECOND / threads

    def obstacle(self, test: Evaluator) -> str:
        if not self.fixed and len(test) * len(test.split.train.items) > MAX_SCORES:
            return "Scoring every item for every user would take too long."
        return ""

    @property
    def title(self) -> str:
        return f"the blend of {self.describe_settings()}"

    def describe_settings(self) -> str:
        names = [member.name for member in self.members]
        if not self.weights:
            return " + ".join(names)
        return " + ".join(f"{w:.2f} {n}" for w, n in zip(self.weights, names, strict=True))


def mixture_weights(members: Sequence[Ranker], context: FitContext) -> Doubles:
    """Start from the best member, and keep shifting weight to whichever raises NDCG most.

    Only items near the top of some member's list are scored, so a try costs little.
    """
    evaluator, k = context.validation, context.k
    assert evaluator is not None
    widest = Weighting(new_items=any(member.weighting.new_items for member in members))
    request = evaluator.request(widest)._replace(executor=context.executor)
    items = _shortlists(members, request, 2 * k + 10)
    scores, hits = _member_scores(members, request, items), evaluator.hits(items)
    scores[:, items < 0] = -1e6

    def quality(weights: Doubles) -> float:
        mixed = np.einsum("m,mui->ui", weights.astype(np.float32), scores)
        best = np.argsort(-mixed, axis=1)[:, :k]
        return evaluator.mean_ndcg(np.take_along_axis(hits, best, axis=1), k)

    alone = np.eye(len(members))
    reached, weights = max(((quality(each), each) for each in alone), key=lambda pair: pair[0])
    for step in STEPS:
        while True:
            room = np.count_nonzero(weights) < MAX_MEMBERS
            tries = [
                (1 - step) * weights + step * alone[at]
                for at in np.flatnonzero((weights > 0) | room)
            ]
            gains = [
                quality(each) / (MIN_GAIN if each[weights == 0].any() else 1.0003) for each in tries
            ]
            if max(gains) <= reached:
                break
            weights = tries[int(np.argmax(gains))]
            reached = quality(weights)
    return np.round(weights, 3)


def _shortlists(members: Sequence[Ranker], request: Request, length: int) -> Indices:
    """The union of the members' lists for each user, padded with -1."""
    lists = [member.rank(request, length).items for member in members]
    items = np.sort(np.hstack(lists), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items = np.sort(items, axis=1)[:, ::-1]
    return items[:, : max(1, int((items >= 0).sum(axis=1).max()))].copy()


def _member_scores(members: Sequence[Ranker], request: Request, items: Indices) -> Floats:
    mixture = Mixture(tuple(members), (1.0,) * len(members))
    scores = np.empty((len(members), *items.shape), np.float32)

    serial = request._replace(executor=SERIAL)

    def fill(start: int, stop: int) -> None:
        for at in range(len(members)):
            whole = mixture.member_scores(serial.block(start, stop), at)
            scores[at, start:stop] = np.take_along_axis(whole, items[start:stop], axis=1)

    with blas_threads(1):
        request.executor.map(fill, len(items), min(256, mixture.rows_at_once(request.n_items)))
    return scores
