"""Fitting the weights of a mixture on validation data."""

from collections.abc import Sequence

import numpy as np

from recsmith.arrays import Doubles, Floats, Indices
from recsmith.data.recency import Weighting
from recsmith.evaluation.evaluator import Evaluator
from recsmith.runtime.threads import blas_threads, in_blocks
from recsmith.scoring.mixture import Mixture
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request

STEPS = (0.5, 0.3, 0.15, 0.07)
MAX_MEMBERS = 3
# Less than this is noise, and not worth serving one more model for.
MIN_GAIN = 1.003


def mixture_weights(
    members: Sequence[Ranker], weightings: Sequence[Weighting], evaluator: Evaluator, k: int
) -> Doubles:
    """Start from the best member, and keep shifting weight to whichever raises NDCG most.

    Only items near the top of some member's list are scored, so a try costs little.
    """
    request = evaluator.request(
        (Weighting(new_items=any(w.new_items for w in weightings)), *weightings)
    )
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
    lists = [
        member.rank(request.through(view), length).items for view, member in enumerate(members, 1)
    ]
    items = np.sort(np.hstack(lists), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items = np.sort(items, axis=1)[:, ::-1]
    return items[:, : max(1, int((items >= 0).sum(axis=1).max()))].copy()


def _member_scores(members: Sequence[Ranker], request: Request, items: Indices) -> Floats:
    mixture = Mixture(tuple(members), (1.0,) * len(members))
    scores = np.empty((len(members), *items.shape), np.float32)

    def fill(start: int, stop: int) -> None:
        for at in range(len(members)):
            whole = mixture.member_scores(request.block(start, stop), at)
            scores[at, start:stop] = np.take_along_axis(whole, items[start:stop], axis=1)

    with blas_threads(1):
        in_blocks(fill, len(items), min(256, mixture.rows_at_once(request.histories.width)))
    return scores
