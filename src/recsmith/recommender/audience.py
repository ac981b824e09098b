"""The users most likely to take an item. It is a list like any other, with the roles exchanged.

The score is the model's own, which grows with the user's history. Logits only compare the items of
one user, so there it is the item's share beside the best sellers, times the user's number of items.
"""

from dataclasses import dataclass, replace

import numpy as np

from recsmith.arrays import Floats, Indices, Mask
from recsmith.data.history import Events, History
from recsmith.data.item_lists import listed_events
from recsmith.data.weighting import Weighting
from recsmith.errors import SettingError
from recsmith.kernels.csr import CSR
from recsmith.kernels.products import times_dense
from recsmith.recommender.answers import Answer
from recsmith.recommender.listing import Listing, Source
from recsmith.recommender.query import Question
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import require_count
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.rules import Rules
from recsmith.scoring.scorer import Request, Scorer

# The model scores so many users for an item, or so many times k: those with most items like it.
SHORTLIST, SHORTLIST_PER_PLACE = 10_000, 4
N_BEST_SELLERS, ITEMS_AT_ONCE, USERS_AT_ONCE = 64, 64, 4096


def audience(
    rec: RecommenderState, items: Indices, k: int, rules: Rules, executor: Executor
) -> Answer:
    require_count("k", k)
    if rules.diversity or rules.new_items:
        raise SettingError("diversity and new_items are for lists of items; leave them out.")
    history, ids = _by_item(rec.full_history, items), rec.all_items
    request = Request(history, items, history.disliked(), executor=executor)
    asked = Question(request, rec.users, lambda rows: ids.labels(items[rows]))
    _keep_to_saved_lists(asked, rec, items)
    if rec.rules.not_within_days:
        days = max(rec.rules.not_within_days, rules.not_within_days or 0)
        rules = replace(rules, not_within_days=days)
    scorer = Propensity(rec, max(SHORTLIST, SHORTLIST_PER_PLACE * k))
    ranker = Ranker(scorer, Weighting(), np.zeros(len(rec.users), np.float32))
    lists = Listing(rec, rules, rec.user_attributes).lists(asked, Source(ranker, False), k)
    return Answer(asked, lists, ranker)


@dataclass(frozen=True, eq=False)
class Propensity(Scorer):
    """Its rows are the items at `request.users`, and its columns the users."""

    rec: RecommenderState
    shortlist: int
    uses_blas = True

    def can_score(self, request: Request) -> Mask:
        return np.ones(len(request.users), bool)

    def rows_at_once(self, items: int) -> int:
        return ITEMS_AT_ONCE if items <= self.shortlist else 1

    def scores(self, request: Request) -> Floats:
        users = np.arange(request.n_items, dtype=np.int32)
        if request.n_items > self.shortlist:
            users = self._shortlisted(request)
        scores = np.full((len(request.users), request.n_items), -np.inf, np.float32)
        for start in request.executor.loop(range(0, len(users), USERS_AT_ONCE)):
            some = users[start : start + USERS_AT_ONCE]
            scores[:, some] = self._of(some, request.users).T
        return scores

    def score_pairs(self, request: Request, candidates: CSR) -> Floats:
        rows = (candidates.block(row, row + 1).indices for row in range(candidates.n_rows))
        found = [
            self._of(users, request.users[row : row + 1])[:, 0]
            for row, users in enumerate(rows)
            if len(users)
        ]
        return np.nan_to_num(np.concatenate([np.empty(0, np.float32), *found]), neginf=0)

    def _shortlisted(self, request: Request) -> Indices:
        """For one item. It takes one pass over the log, whatever the model."""
        rec = self.rec
        alike = rec.similarity.scores(Request.of_items(request.users, len(rec.all_items)))[0]
        affinity = times_dense(rec.by_user, alike.clip(0)[:, None])[:, 0]
        affinity[request.blocked.indices] = -1
        if len(request.allowed):
            affinity[~request.allowed] = -1
        # Users are in random order. Without this, the many who tie at 0 slow the selection down.
        affinity -= np.linspace(0, 1e-20, len(affinity), dtype=np.float32)
        return np.sort(np.argpartition(-affinity, self.shortlist)[: self.shortlist]).astype(
            np.int32
        )

    def _of(self, users: Indices, items: Indices) -> Floats:
        """A row for each user. One whom the model cannot score gets -inf."""
        rec, history = self.rec, self.rec.history.take(users)
        ranker = rec.ranker.scorer.leading_member() or rec.ranker
        request = ranker.prepared(Request(history, users, history.disliked()))
        wanted = CSR.units(items, len(rec.all_items))
        if rec.new_items is not None and wanted.width > request.n_items:
            wanted = rec.new_items.spread(wanted)
        usual = rec.best_sellers[:N_BEST_SELLERS] if ranker.scorer.logits else wanted.indices
        columns = np.union1d(wanted.indices, usual).astype(np.int32)
        scores = ranker.scorer.scores_of(request, columns)
        if ranker.scorer.logits:
            scores = scores.astype(np.float64)
            total = np.logaddexp.reduce(scores[:, np.isin(columns, usual)], axis=1, keepdims=True)
            scores = np.exp(scores - np.logaddexp(total, scores))
            scores *= np.maximum(history.pairs().lengths, 1)[:, None]
        wanted = wanted._replace(indices=np.searchsorted(columns, wanted.indices).astype(np.int32))
        found = times_dense(wanted, np.ascontiguousarray(scores.T, np.float32)).T
        return np.where(ranker.scorer.can_score(request)[:, None], found, np.float32(-np.inf))


def _by_item(history: History, items: Indices) -> History:
    """The events of each of `items`, with the users as their columns."""
    distinct, rows = np.unique(items, return_inverse=True)
    entries = np.flatnonzero(np.isin(history.items, distinct))
    users = (np.searchsorted(history.indptr, entries, "right") - 1).astype(np.int32)
    times = None if history.log.time is None else history.log.time[history.positions[entries]]
    events = Events(
        np.searchsorted(distinct, history.items[entries]).astype(np.int32), users, times
    )
    found = History.of(events, (len(distinct), history.entries.n_rows)).take(rows)
    return found._replace(dislikes=history.dislikes and _by_item(history.dislikes, items))


def _keep_to_saved_lists(asked: Question, rec: RecommenderState, items: Indices) -> None:
    """Someone who may not be shown an item is not in its audience."""
    for lists, narrow in ((rec.rules.allow, asked.allow_by_row), (rec.rules.exclude, asked.block)):
        if isinstance(lists, dict):
            events, _ = listed_events(list(lists.values()), rec.all_items)
            pairs = events.renumbered(rec.users.find(lists), None)
            narrow(pairs.pairs((len(rec.users), len(rec.all_items))).transposed().take(items))
