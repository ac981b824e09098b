"""Which items of a history brought an item onto a list."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Indices
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request

# Leaving items out takes the square of a history's length.
MAX_LEFT_OUT, MAX_ENTRIES, LEFT_OUT_AT_ONCE = 500, 500_000, 50


class Explanation(NamedTuple):
    """`contributions` has a row for each of `history`, and a column for each item in question."""

    history: Indices
    contributions: Floats
    scores: Floats
    exact: bool = False
    fallback: bool = False

    def reasons(self, column: int, most: int | None = None) -> Indices:
        """Rows of `contributions`, the largest first. With `most`, only positive ones."""
        order = np.argsort(-self.contributions[:, column], kind="stable").astype(np.int32)
        return order if most is None else order[:most][self.contributions[order[:most], column] > 0]


def explained(ranker: Ranker, request: Request, items: Indices) -> Explanation:
    """For a request of one row. A linear model's contributions are the terms of its sum; any
    other's are what the score loses when that item is left out.
    """
    if (is_new := items >= len(ranker.popularity)).any():  # the model has no say on these
        found = explained(ranker, request, items[~is_new])
        padded = np.zeros((1 + len(found.history), len(items)), np.float32)
        padded[:, ~is_new] = np.vstack((found.scores, found.contributions))
        return found._replace(scores=padded[0], contributions=padded[1:])
    request = ranker.prepared(request)
    scorer, history = ranker.scorer, request.matrix

    def scores(rows: Request, trend: Scales | None) -> Floats:
        request.executor.check_time()
        found = np.ascontiguousarray(scorer.scores_of(rows, items))
        cells = np.repeat(np.arange(len(found)), len(items)), np.tile(items, len(found))
        found += rows.bonus_of(*cells).reshape(found.shape)
        if trend is not None:
            scorer.apply_trend(found, trend)
        return found

    def without_each(left_out: Indices) -> Request:
        copies = request.take(np.zeros(len(left_out), np.int32))
        rest = copies.history.without(CSR.units(left_out, request.n_items))
        return ranker.prepared(copies._replace(history=rest, weighting=None))

    trend = ranker.trend and ranker.trend.take(items)
    nothing = history.indices[:0], np.empty((0, len(items)), np.float32)
    if not scorer.can_score(request)[0]:
        return Explanation(*nothing, ranker.popularity[items], fallback=True)
    (whole,) = scores(request, trend)
    if len(history.indices) == 0:
        return Explanation(*nothing, whole)
    if scorer.linear:
        alone = history._replace(indptr=np.arange(len(history.indices) + 1))
        if trend is not None and not scorer.logits:  # the sum's sign picks the factor of each term
            factors = np.where(whole > 0, *trend)
            trend = Scales(factors, factors)
        bias = scores(Request.of_matrix(CSR.empty(1, history.width)), trend)
        own = alone.with_values(request.bonus_of(history.row_numbers(), history.indices))
        terms = scores(Request.of_matrix(alone)._replace(bonus=own), trend) - bias
        return Explanation(history.indices, terms, whole, exact=True)
    n_events = max(len(request.history.items), len(history.indices))  # each copy has the repeats
    most = min(MAX_LEFT_OUT, max(LEFT_OUT_AT_ONCE, MAX_ENTRIES // n_events))
    by_weight = history.indices[np.argsort(-history.values, kind="stable")]
    firsts = np.unique(by_weight, return_index=True)[1]  # a sequence may have an item twice
    weightiest = by_weight[np.sort(firsts)[:most]]
    rests = [
        scores(without_each(some), trend)
        for some in np.array_split(weightiest, -(-len(weightiest) // LEFT_OUT_AT_ONCE))
    ]
    lost = whole - np.vstack(rests)
    lost[np.abs(lost) <= 1e-6 * np.abs(whole)] = 0  # rounding, where the history plays no part
    return Explanation(weightiest, lost, whole)
