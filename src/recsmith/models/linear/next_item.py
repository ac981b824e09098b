"""Next item: count which item follows which, and score a history by the sum of its items' rows.

    C_ij = sum of d^-p over the times that j came d baskets after i, plus `reverse` times C_ji
    W_ij = t log(1 + C_ij / t) / (n_i + 5)^a
    W   <- W + s R W            R: each row's 50 largest weights, scaled to add up to 1

p is `distance_power`, t is `saturation`, a is `row_power` and s is `second_hop`. With no t and
a = 1 these are transition probabilities, which suit clicks. With a small t and a = 0 they are the
logarithms of PCTM (Spotify Research), which suit sparse purchases.
"""

from dataclasses import dataclass

import numpy as np

from recsmith.arrays import Indices
from recsmith.data.history import History
from recsmith.data.split import Split
from recsmith.kernels.csr import CSR
from recsmith.kernels.neighbours import Divisor, strongest
from recsmith.kernels.transitions import transition_counts
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import inherited, one_of, setting
from recsmith.runtime.executor import Executor
from recsmith.scoring.linear import SparseWeights

SHRINK = 5
HOP_NEIGHBOURS = 50


@dataclass(frozen=True, kw_only=True)
class NextItem(Model):
    """Counts which item follows which. The first model to try on clicks and on ordered logs."""

    name = "next-item"

    window: int = setting(
        10, "How many baskets or clicks apart a pair may be.", least=1, below=1000
    )
    distance_power: float = setting(
        0.75,
        "A pair that is d apart counts as d to minus this power.",
        one_of(0.25, 0.5, 0.75, 1, 1.5),
        below=10,
    )
    reverse: float = setting(
        0.2, "How much a pair counts the other way round.", one_of(0, 0.1, 0.2, 0.4, 0.7), below=10
    )
    saturation: float | None = setting(
        10.0,
        "Counts above this grow only by their logarithm. With none, they stay as they are.",
        one_of(1, 3, 10, 30, None),
        least=1e-6,
        below=1e12,
    )
    row_power: float = setting(
        0.5,
        "An item's counts are divided by this power of how often it was had.",
        one_of(0, 0.25, 0.5, 0.75, 1),
        below=2,
    )
    second_hop: float = setting(
        0.5,
        "The weight of what follows the items that follow. It fills in where counts are few.",
        one_of(0, 0.2, 0.5, 1, 2, 3),
        below=100,
    )
    neighbours: int = setting(300, "How many followers each item keeps.", least=1)
    popularity_power: float = inherited(-0.15)
    position_decay: float = inherited(0.7)
    own_bonus: float = inherited(1.0)

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return split.in_order

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        baskets, owners = context.cached("baskets", self.weighting, lambda: self._baskets(context))
        forward = np.arange(1, self.window + 1) ** -self.distance_power
        by_lag = np.concatenate((self.reverse * forward[::-1], [0], forward), dtype=np.float32)
        weights = transition_counts(baskets, owners, by_lag, self.neighbours, context.executor)
        if t := self.saturation:
            weights = weights.with_values(t * np.log1p(weights.values / t))
        weights = weights.scale_rows((baskets.column_sums() + SHRINK) ** -self.row_power)
        if self.second_hop:
            weights = self._with_second_hop(weights, context.executor)
        return Fitted(SparseWeights(weights))

    def _baskets(self, context: FitContext) -> tuple[CSR, Indices]:
        """A weighted row for each basket, in order, and the user of each."""
        data = context.data
        history = data.histories(data.users, data.items)
        numbers = np.empty(len(data), np.int32)
        numbers[history.positions] = history.baskets()
        owners = np.empty(numbers.max() + 1, np.int32)
        owners[numbers] = data.events.user
        by_basket = History.of(data.events, (len(owners), len(data.items)), numbers)
        return self.weighting.fitted(data).weigh(by_basket), owners

    def _with_second_hop(self, weights: CSR, executor: Executor) -> CSR:
        identity, ones = CSR.units(np.arange(weights.width), weights.width), np.ones(weights.width)
        plain = Divisor.of(ones, ones)
        near = strongest(weights, identity, HOP_NEIGHBOURS, plain, executor)
        near = near.scale_rows(self.second_hop / np.maximum(near.row_sums(), 1e-30))
        return strongest(near.union(identity), weights, self.neighbours, plain, executor)
