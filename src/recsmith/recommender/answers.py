"""Lists by position, which Python gets as a frame and the server as JSON."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recsmith.arrays import Floats, Indices
from recsmith.kernels.csr import CSR
from recsmith.recommender.query import Query, by_user
from recsmith.recommender.reranking import reranked
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import require_count
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.neighbours import Neighbours
from recsmith.scoring.ranker import Lists, top
from recsmith.scoring.scorer import Request

if TYPE_CHECKING:
    from recsmith.data.item_lists import ItemList

DEFAULT_K = 10


class ListOptions(NamedTuple):
    """The options of `Recommender.recommend` that shape a list."""

    k: int | None = None
    allow: "ItemList | None" = None
    exclude: "ItemList | None" = None
    where: str | Sequence[str] | None = None
    candidates: "ItemList | None" = None
    repeats: bool | None = None
    diversity: float = 0.0
    cap: Mapping[str, int] | None = None


def ranked(
    rec: RecommenderState, users: Any, histories: Any, options: ListOptions, executor: Executor
) -> tuple[Query, Lists]:
    if options.k is not None:
        require_count("k", options.k)
    listed = None if options.candidates is None else by_user(options.candidates)
    if isinstance(listed, dict) and users is None and histories is None:
        users = list(listed)
    asked = Query(rec, users, histories, executor)
    if not (repeats := rec.repeats if options.repeats is None else options.repeats):
        asked.block(asked.request.history.pairs())
    is_anonymous = users is None and histories is not None
    if not is_anonymous and (pruned := rec.pruned_events(asked.names)):
        had, disliked = pruned
        asked.block(disliked if repeats else had.union(disliked))
    if options.exclude is not None:
        asked.exclude(by_user(options.exclude))
    if options.allow is not None:
        asked.allow(by_user(options.allow))
    if listed is not None:
        asked.allow(listed, report_unknown=True)
    if where := options.where:
        for condition in [where] if isinstance(where, str) else where:
            executor.check_time()
            meeting, warning = rec.meeting(str(condition))
            asked.allow_only(meeting)
            asked.warnings += [warning] if warning else []
    k = options.k or (DEFAULT_K if listed is None else len(rec.items))
    if options.diversity or options.cap:
        return asked, reranked(rec, asked.request, k, options.diversity, options.cap or {})
    return asked, rec.ranker.rank(asked.request, k)


def most_alike(
    rec: RecommenderState, items: Indices, k: int, executor: Executor
) -> tuple[Indices, Floats]:
    require_count("k", k)
    request = Request.of_items(items, len(rec.items), executor)
    scorer = rec.ranker.scorer.for_similar_items()
    if not scorer.relates_items:
        by_user, by_item = rec.pairs
        index = Neighbours.among(by_item, by_user, k)
        scorer = SparseWeights(index.nearest(by_item.take(items), executor, items))
        request = request._replace(matrix=CSR.units(np.arange(len(items)), len(rec.items)))
    found, scores = top(scorer, request, k)
    if isinstance(scorer, SparseWeights):  # a zero there is the absence of any relation
        found[scores <= 0] = -1
    return found, scores
