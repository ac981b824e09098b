"""What completes a basket: item-item weights that are fitted with the baskets as rows.

A model of users is poor at this: it learns a household's tastes, and not what goes in one order.

    w_b  = |b|^-0.4 * 2^(-age / half-life)           the weight of a basket
    G    = X' diag(w) X,  n_i = G_ii + 10
    S    = a mix of sparse and exact EASE, of G_ij / n_i, and of (G_ij / n_i^0.7 n_j^0.3)^2
    score_j = (sum of S_ij over the basket + c * share of baskets with j) * n_j^p * trend_j^t

EASE is best where baskets are many, and counts where they are few. So the mix, c, p and t are
chosen for each log, by hiding one item of each of its latest baskets.
"""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs
from recsmith.data.baskets import Baskets, basket_times
from recsmith.data.interactions import Interactions
from recsmith.data.timeline import DAY
from recsmith.data.weighting import MAX_HALVINGS, Weighting, recent_popularity
from recsmith.errors import TooLargeError, TrainingError
from recsmith.kernels.csr import CSR
from recsmith.kernels.neighbourhoods import split_heavy_rows
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.kernels.ridge import last_columns, sparse_weights
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import log
from recsmith.scoring.linear import SparseWeights, SparseWithBias
from recsmith.scoring.ranker import Ranker, top
from recsmith.scoring.scorer import Request

# These were chosen on validation parts of a grocer's log and a gift shop's.
SIZE_POWER, MAX_L2, DAMPING, TREND_DAMPING, MIN_HALF_LIFE = 0.4, 300, 10, 40, 30
N_NEIGHBOURS, MAX_EASE_ITEMS, MAX_PAIRS = 100, 12_000, 20_000_000
MAX_EXACT_INPUTS, MAX_EXACT_OUTPUTS = 3000, 300
# In a tiny catalogue every item is in many baskets, and popularity would drown the pairs.
MAX_SHARE = 0.1
# Below this share of the events, equal times are coincidences.
MIN_TIED_SHARE = 0.05
LATEST_SHARE, MIN_HELD_OUT, N_CASES, N_CANDIDATES = 0.2, 30, 6000, 100
MAX_TUNING_EVENTS = 1_000_000

# The weights of the five terms and of popularity, then the powers p and t.
DEFAULT_MIX = (0.5, 0.5, 0.0, 0.25, 0.5, 1.0, -0.1, 0.0)
SIZES = (0, 0.1, 0.25, 0.5, 1, 2, 4)
CHOICES = (*[SIZES] * 6, (-0.4, -0.3, -0.2, -0.1, 0, 0.1), (0, 0.25, 0.5))


class Terms(NamedTuple):
    """The item-item matrices that are mixed, and for each item its share, count and trend."""

    matrices: list[CSR]
    shares: Doubles
    counts: Doubles
    trend: Doubles

    def scale(self, mix: Array) -> Doubles:
        return np.asarray(self.counts ** mix[-2] * self.trend ** mix[-1])

    def scorer(self, mix: Array) -> SparseWithBias:
        total, scale = CSR.empty(*self.matrices[0].shape), self.scale(mix)
        for size, matrix in zip(mix, self.matrices, strict=False):
            if size:
                total = total.union(matrix.with_values(size * matrix.values), add=True)
        bias = mix[-3] * self.shares * scale
        return SparseWithBias(total.scale_columns(scale), bias.astype(np.float32))


def fit_together(data: Interactions, executor: Executor) -> Ranker | None:
    """None if the log has no baskets."""
    if not data.has_order:
        return None
    x, ages = _newest_first(data)
    if x.n_rows == 0:
        return None
    mix, n_held = np.array(DEFAULT_MIX), min(int(LATEST_SHARE * x.n_rows), N_CASES)
    try:
        if n_held >= MIN_HELD_OUT:
            stop = min(x.n_rows, int(x.indptr.searchsorted(x.indptr[n_held] + MAX_TUNING_EVENTS)))
            earlier = _terms(x.block(n_held, stop), ages[n_held:stop], executor)
            mix = _best_mix(earlier, x.block(0, n_held), executor)
        return Ranker(_terms(x, ages, executor).scorer(mix), Weighting(), recent_popularity(data))
    except (TooLargeError, TrainingError) as error:  # the model beside it is worth more
        log.warning("What goes together in a basket could not be fitted. %s", error)
        return None


def baskets_of(data: Interactions) -> tuple[CSR, Longs]:
    """The baskets of two or more items, of which there may be none, and an event of each."""
    basket = Baskets(data).of_events
    x = CSR.from_pairs(basket, data.events.item, (basket.max() + 1, len(data.items)))
    rows = np.flatnonzero(x.lengths > 1)
    if data.events.basket is None and x.lengths[rows].sum() < MIN_TIED_SHARE * len(x.indices):
        rows = rows[:0]
    events = np.zeros(x.n_rows, np.int64)
    events[basket] = np.arange(len(basket))
    return x.take(rows), events[rows]


def hidden_entries(baskets: CSR, seed: int) -> Longs:
    """One entry of each basket, by chance."""
    return baskets.indptr[:-1] + np.random.default_rng(seed).integers(baskets.lengths)


def _newest_first(data: Interactions) -> tuple[CSR, Doubles]:
    """The baskets, and their ages in half-lives. With no times, each user's last come first."""
    x, events = baskets_of(data)
    if data.timeline is None:
        users = data.events.user[events]
        back = np.searchsorted(users, users, "right") - np.arange(len(users))
        return x.take(np.argsort(back, kind="stable")), np.zeros(x.n_rows)
    half_life = max(data.timeline.days / 2, MIN_HALF_LIFE)
    ages = (data.timeline.now(half_life) - basket_times(data)[0][events]) / (DAY * half_life)
    order = np.argsort(ages, kind="stable")
    return x.take(order), ages[order].clip(0)


def _terms(x: CSR, ages: Doubles, executor: Executor) -> Terms:
    weights = x.lengths**-SIZE_POWER * np.exp2(-np.minimum(ages - ages[0], MAX_HALVINGS))
    weights *= len(x.indices) / (weights @ x.lengths)
    x = x.scale_rows(np.sqrt(weights))
    counts = x.column_sums(2)
    latest = x.block(0, max(1, int(LATEST_SHARE * x.n_rows))).column_sums(2)
    trend = (latest * counts.sum() / latest.sum() + TREND_DAMPING) / (counts + TREND_DAMPING)
    shares = counts / max(weights.sum(), counts.max() / MAX_SHARE)
    l2 = min(MAX_L2, counts @ counts / counts.sum() / 4)  # by the count of a usual event's item
    ease, n = _ease(x, counts, l2, executor), counts + DAMPING
    kept = max(1, min(N_NEIGHBOURS, MAX_PAIRS // x.width))
    light = split_heavy_rows(x)
    near = strongest(light.transposed(), light, kept, Divisor.of(n**0.7, n**0.3), executor)
    near = near.transposed().transposed()  # sorts its rows
    matrices = [
        ease,
        _exact_among_best(ease, x, counts, l2, executor),
        ease.scale_rows((counts + l2) / n),  # rare items say as much as common ones
        near.scale_rows(n**-0.3).scale_columns(n**0.3),
        near.with_values(near.values**2),
    ]
    return Terms(matrices, shares, n, trend)


def _ease(x: CSR, counts: Doubles, l2: float, executor: Executor) -> CSR:
    """Among the best sellers, which bounds its time. The others have few pairs to untangle."""
    best = np.sort(np.argsort(-counts, kind="stable")[:MAX_EASE_ITEMS]).astype(np.int32)
    among, place = _columns(x, best)
    weights = sparse_weights(among, np.full(len(best), l2), N_NEIGHBOURS, executor).take(place)
    return weights._replace(indices=best[weights.indices], width=x.width)


def _exact_among_best(ease: CSR, x: CSR, counts: Doubles, l2: float, executor: Executor) -> CSR:
    """`ease`, with the exact weights among the very best sellers.

    With many baskets, the many small weights that a sparse solution drops add up for those items.
    """
    inputs = np.argsort(counts, kind="stable")[-MAX_EXACT_INPUTS:].astype(np.int32)
    outputs, (among, place) = inputs[-MAX_EXACT_OUTPUTS:], _columns(x, inputs)
    exact = last_columns(among, np.full(len(inputs), l2), len(outputs), executor)
    pairs = np.tile(inputs, len(outputs)), np.repeat(outputs, len(inputs))
    is_outside = (place[ease.row_numbers()] < 0) | ~np.isin(ease.indices, outputs)
    block = CSR.from_pairs(*pairs, ease.shape, exact.astype(np.float32).ravel())
    return ease.select(is_outside).union(block, add=True)


def _columns(x: CSR, items: Indices) -> tuple[CSR, Indices]:
    """The columns of `items` in their order, and each item's place among them or -1."""
    place = np.full(x.width, -1, np.int32)
    place[items] = np.arange(len(items))
    x = x.select(place[x.indices] >= 0)
    shape = x.n_rows, len(items)
    return CSR.from_pairs(x.row_numbers(), place[x.indices], shape, x.values), place


def _best_mix(terms: Terms, baskets: CSR, executor: Executor) -> Doubles:
    """Changes one number at a time, to put the hidden items higher among some candidates."""
    baskets = baskets.take(np.arange(min(N_CASES, 10 * baskets.n_rows)) % baskets.n_rows)
    hidden, is_shown = hidden_entries(baskets, 0), np.ones(len(baskets.indices), bool)
    is_shown[hidden] = False
    request = Request.of_matrix(baskets.select(is_shown))._replace(executor=executor)
    best = np.array(DEFAULT_MIX)
    items, _ = top(terms.scorer(best), request, N_CANDIDATES)
    is_hit = items == baskets.indices[hidden, None]
    if len(rows := np.flatnonzero(is_hit.any(axis=1)).astype(np.int32)) == 0:
        return best
    items, is_hit, request = items[rows], is_hit[rows], request.take(rows)
    columns = items.clip(0).ravel()
    listed = CSR.from_lengths(np.full(len(rows), items.shape[1]), columns, columns, baskets.width)
    found = [SparseWeights(each).score_pairs(request, listed) for each in terms.matrices]
    parts: Floats = np.stack([*found, terms.shares[listed.indices]], dtype=np.float32)

    def quality(mix: Doubles) -> float:
        scores = (mix[:-2].astype(np.float32) @ parts).reshape(items.shape)
        scores *= terms.scale(mix).astype(np.float32)[items]
        ranks = ((scores >= scores[is_hit][:, None]) & (items >= 0)).sum(axis=1)
        return float((1 / (1 + (ranks / 10) ** 2)).sum())  # a smooth hit rate@10

    for _ in range(2):
        for at, choices in enumerate(CHOICES):
            tried = [np.where(np.arange(len(best)) == at, each, best) for each in choices]
            best = max([best, *tried], key=quality)

    return best
