"""Lists by position, which Python gets as a frame and the server as JSON."""

from typing import Any, NamedTuple

import numpy as np

from recsmith.arrays import Indices
from recsmith.data.item_lists import as_list, is_frame
from recsmith.errors import SettingError
from recsmith.kernels.csr import CSR
from recsmith.recommender.listing import Listing, Source
from recsmith.recommender.query import Query, Question, by_basket
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import require_count
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.ranker import Lists, Ranker
from recsmith.scoring.rules import Rules, plain_lists
from recsmith.scoring.scorer import Request

DEFAULT_K = 10
NO_BASKETS = "This model was fitted without baskets, so the users' histories stand in for them."


class Answer(NamedTuple):
    """`lists` hold positions in `asked.items`. `ranker` can give the reasons for them."""

    asked: Question
    lists: Lists
    ranker: Ranker


def recommended(
    rec: RecommenderState,
    users: Any,
    histories: Any,
    k: int | None,
    rules: Rules,
    executor: Executor,
    candidates: Any = None,
) -> Answer:
    if k is not None:
        require_count("k", k)
    listed = plain_lists(candidates)
    if isinstance(listed, dict) and users is None and histories is None:
        users = list(listed)
    listing = Listing(rec, rules, rec.attributes)
    items = rec.all_items if listing.rule("new_items") else rec.items
    asked = Query(rec, users, histories, executor, items)
    if listed is not None:
        asked.keep_to(listed)
    k = k or (DEFAULT_K if listed is None else len(items))
    return Answer(asked, listing.lists(asked, source_of(rec, rec.ranker), k), rec.ranker)


def source_of(rec: RecommenderState, ranker: Ranker) -> Source:
    is_whole = rec.new_items is None or len(ranker.popularity) == len(rec.all_items)
    return Source(ranker, rec.repeats, None if is_whole else lambda: rec.placing(ranker))


def similar(
    rec: RecommenderState, items: Indices, users: Any, k: int, rules: Rules, executor: Executor
) -> Answer:
    require_count("k", k)
    ranker, ids = rec.similarity, rec.all_items
    request = Request.of_matrix(CSR.units(items, len(ids)))
    request = request._replace(executor=executor, weighting=ranker.weighting)
    asked = Question(request, ids, lambda rows: ids.labels(items[rows]))
    _show_to(asked, rec, users, executor)
    is_sparse = isinstance(getattr(ranker.scorer, "known", ranker.scorer), SparseWeights)
    source = Source(ranker, True, related_only=is_sparse, subjects=request.matrix, finds_new=True)
    return Answer(asked, Listing(rec, rules, rec.attributes).lists(asked, source, k), ranker)


def together(
    rec: RecommenderState, baskets: Any, users: Any, k: int, rules: Rules, executor: Executor
) -> Answer:
    require_count("k", k)
    if is_frame(baskets):
        baskets = by_basket(baskets, rec)
    elif baskets is None:
        raise SettingError('baskets is a list of lists of items, such as [["a", "b"]].')
    asked = Query(rec, None, baskets, executor, rec.all_items)
    if viewers := _show_to(asked, rec, users, executor):
        asked.labels = viewers.labels
    return completed(rec, asked, k, rules)


def completed(rec: RecommenderState, asked: Question, k: int, rules: Rules) -> Answer:
    """For a request whose histories are baskets."""
    ranker = rec.basket_ranker or rec.ranker
    if not (ranker.scorer.relates_items or ranker.scorer.leading_member()):
        ranker = rec.by_shared_users
    inside = asked.request.history.matrix()
    asked.block(inside)
    n_known = len(ranker.popularity)
    has_new = rec.new_items is not None and bool((inside.indices >= n_known).any())
    if has_new or ranker is rec.basket_ranker:  # quantities and times play no part
        matrix = rec.new_items.spread(inside) if rec.new_items and has_new else inside
        history = Request.of_matrix(matrix.resized(inside.width)).history
        asked.request = asked.request._replace(history=history)
    source = source_of(rec, ranker)._replace(repeats=True, subjects=inside)
    return Answer(asked, Listing(rec, rules, rec.attributes).lists(asked, source, k), ranker)


def _show_to(
    asked: Question, rec: RecommenderState, users: Any, executor: Executor
) -> Query | None:
    """Rules on what someone has had go by `users`: one for all the lists, or one for each."""
    asked.pasts, n_rows = [], len(asked.request.users)
    asked.is_anonymous = users is None
    if users is None:
        return None
    if len(users := as_list(users)) not in (1, n_rows):
        raise SettingError("Give one user for all the lists, or one for each.")
    viewers = Query(rec, users * n_rows if len(users) == 1 else users, None, executor, asked.items)
    for past in viewers.pasts:
        asked.add_past(past)
    asked.owners = viewers.labels(np.arange(n_rows))
    return viewers
