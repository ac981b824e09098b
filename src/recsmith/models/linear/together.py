"""What completes a basket: EASE with the baskets as its rows, plus a little of what sells.

    w_b = |b|^-1/2 * 2^(-age / half-life)                 the weight of a basket, 1 on average
    S   = EASE of the weighted baskets, with the ridge l2 + 0.25 n_i      n_i: weighted count
    score_j = (sum of S_ij over the basket + 0.7 * share of baskets with j) * (n_j + 10)^-0.2

A model of users is poor at this: it learns a household's tastes, and not what goes in one order.
The constants were chosen on validation parts of a grocer's log and a gift shop's.
"""

import numpy as np

from recsmith.arrays import Longs
from recsmith.data.baskets import Baskets, basket_times, is_timed
from recsmith.data.interactions import Interactions
from recsmith.data.timeline import DAY
from recsmith.data.weighting import MAX_HALVINGS, Weighting, recent_popularity, trend_factors
from recsmith.kernels.csr import CSR
from recsmith.kernels.ridge import sparse_weights
from recsmith.runtime.executor import Executor
from recsmith.scoring.linear import SparseWithBias
from recsmith.scoring.ranker import Ranker

L2, L2_PER_COUNT, POPULARITY, POPULARITY_POWER, DAMPING = 100, 0.25, 0.7, -0.2, 10
TREND, TREND_DAYS, MIN_HALF_LIFE = 0.25, 14, 30
# In a tiny catalogue every item is in many baskets, and popularity would drown the pairs.
MAX_SHARE = 0.1
MIN_NEIGHBOURS, MAX_NEIGHBOURS, MAX_WEIGHTS = 30, 300, 3_000_000
# Below this share of the events, equal times are coincidences.
MIN_TIED_SHARE = 0.05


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


def fit_together(data: Interactions, executor: Executor) -> Ranker | None:
    """None if the log has no baskets."""
    if not data.has_order:
        return None
    x, events = baskets_of(data)
    if x.n_rows == 0:
        return None
    weights = x.lengths**-0.5
    if data.timeline is not None:
        times = basket_times(data)[0][events]
        half_life = max(data.timeline.days / 4, MIN_HALF_LIFE)
        halvings = (data.timeline.now(half_life) - times) / (DAY * half_life)
        weights *= np.exp2(-halvings.clip(0, MAX_HALVINGS))
    weights *= len(x.indices) / (weights @ x.lengths)
    x = x.scale_rows(np.sqrt(weights))
    counts = x.column_sums(2)
    l2 = min(L2, counts @ counts / counts.sum() / 2)  # half the count of a usual event's item
    kept = int(np.clip(MAX_WEIGHTS // np.count_nonzero(counts), MIN_NEIGHBOURS, MAX_NEIGHBOURS))
    pairs = sparse_weights(x, l2 + L2_PER_COUNT * counts, kept, executor)
    shares = counts / max(weights.sum(), counts.max() / MAX_SHARE)
    scale = (counts + DAMPING) ** POPULARITY_POWER
    scorer = SparseWithBias(
        pairs.scale_columns(scale), (POPULARITY * shares * scale).astype(np.float32)
    )
    trend = trend_factors(data, TREND if is_timed(data) else 0, TREND_DAYS)
    return Ranker(scorer, Weighting(), recent_popularity(data), trend)
