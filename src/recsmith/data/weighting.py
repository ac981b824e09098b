"""From events to the numbers that models read: weighted matrices, trend and recent popularity."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recsmith.arrays import Array, Floats
from recsmith.data.history import History
from recsmith.data.interactions import Interactions
from recsmith.data.timeline import DAY, Timeline
from recsmith.errors import DataError
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales

# Older events still order a dormant user's list, and their products stay normal floats.
MAX_HALVINGS = 40
FALLBACK_DAYS = 7.0
EARLIER_WEIGHT = 0.01  # of a basket that is not recent, which orders the items that sell little


@dataclass(frozen=True)
class Weighting:
    """How events become matrix entries. A pair counts once, as its latest event, unless its
    events have weights or `counts_repeats` is set; then they add up. With `ordered` as well, a
    pair has an entry for each basket that it is in.
    """

    half_life: float | None = None
    counts_repeats: bool = False
    ratings: bool = False  # the entries are the ratings, low ones too
    ordered: bool = False  # the entries number each user's baskets or items, the earliest 1
    new_items: bool = False  # listed items that have no event get columns too
    new_users: bool = False  # and listed users who have no event get rows
    now: float = 0.0  # ages count back from this; a later event has the age 0
    top_rating: float = 0.0  # what an event with no rating counts as
    position_decay: float = 1.0  # an event counts this share of one in the next basket
    own_bonus: float = 0.0  # what one event adds to the score of its own item

    def fitted(self, data: Interactions) -> "Weighting":
        """With `now` and `top_rating` of a training log."""
        now = _timeline(data, "half_life").now(self.half_life) if self.half_life else 0.0
        if not self.ratings:
            return replace(self, now=now)
        if data.events.rating is None:
            raise DataError("Learning ratings needs ratings; name their column with --rating-col.")
        return replace(self, now=now, top_rating=float(data.events.rating.max()))

    def scope(self, data: Interactions) -> Interactions:
        """The log with all the users and items that the matrix has."""
        return data.widened(self.new_items, self.new_users)

    def matrix(self, data: Interactions) -> CSR:
        """Users x items of the `scope` of a training log."""
        scope = self.scope(data)
        is_plain = not (self.half_life or self.counts_repeats or self.ratings or self.ordered)
        if is_plain and data.events.weight is None:
            return scope.pairs
        return self.fitted(data).weigh(scope.histories(scope.users, scope.items))

    def weigh(self, history: History) -> CSR:
        """A row for each of a batch of users."""
        if self.ratings:
            return self._mean_ratings(history)
        if self.ordered and self.counts_repeats:
            return _basket_numbers(history)
        if self.ordered:  # an item had twice stands where it was had last
            numbers, rows = np.empty(len(history.items), np.float32), history.entries.row_numbers()
            order = history.order(self.column(history, "time"))
            numbers[order] = np.arange(1, len(rows) + 1) - history.indptr[rows]
            return history.matrix(numbers)
        decay, weights = self._decay(history), self.column(history, "weight")
        if weights is None:
            return history.matrix(decay, self.counts_repeats)
        bare, decay = np.isnan(weights), np.ones_like(weights) if decay is None else decay
        matrix = history.matrix(np.where(bare, self.counts_repeats, weights) * decay, add=True)
        if self.counts_repeats or not np.count_nonzero(bare):
            return matrix
        return matrix.with_values(np.maximum(matrix.values, history.matrix(bare * decay).values))

    def bonus(self, history: History) -> CSR:
        """What is added to the scores of each row's own items. Every repeat counts."""
        counts = replace(self, counts_repeats=True, ratings=False, ordered=False).weigh(history)
        return counts.with_values(counts.values * np.float32(self.own_bonus))

    def column(self, history: History, name: str) -> Array | None:
        return history.column(name)

    def _decay(self, history: History) -> Floats | None:
        halvings: Array | None = None
        if self.half_life and (time := self.column(history, "time")) is not None:
            halvings = np.fmax((self.now - time) / (DAY * self.half_life), 0)
        if self.position_decay < 1:
            by_position = history.baskets_back() * -math.log2(self.position_decay)
            halvings = by_position if halvings is None else halvings + by_position
        if halvings is None:
            return None
        return np.asarray(np.exp2(-np.minimum(halvings, MAX_HALVINGS), dtype=np.float32))

    def _mean_ratings(self, history: History) -> CSR:
        """A pair rated twice has the mean. An entry of 0 would be no entry."""
        sums = counts = CSR.empty(*history.entries.shape)
        for part in filter(None, (history, history.dislikes)):
            ratings = self.column(part, "rating")
            ratings = np.full(len(part.items), np.nan, np.float32) if ratings is None else ratings
            sums = part.matrix(ratings, add=True).union(sums, add=True)
            counts = part.matrix(add=True).union(counts, add=True)
        means = np.nan_to_num(sums.values / counts.values, nan=self.top_rating)
        return sums.with_values(np.where(means == 0, 1e-6, means))


def _basket_numbers(history: History) -> CSR:
    """An entry for each item of each basket, which holds that basket's number in its row."""
    back, events = history.baskets_back(), history.entries
    rows, oldest = events.row_numbers(), events.with_values(back).row_maxima()
    numbered = events.with_values(oldest[rows] + 1 - back)
    if not history.may_repeat:
        return numbered
    order = np.lexsort((numbered.values, events.indices, rows))  # moves only an item's repeats
    keys = np.stack((rows, events.indices, back[order]))
    is_new = np.count_nonzero(np.diff(keys, prepend=-1), axis=0) > 0
    return numbered.with_values(numbered.values[order]).select(is_new)


def trend_factors(
    data: Interactions, power: float, days: float, popularity_power: float = 0
) -> Scales | None:
    """f = ((recent buyers + 1) / (all buyers + 10))^power * (all buyers + 1)^popularity_power.

    A negative score would fall with f, so its factor is 2 m^2 / (m + f), with m the median of f.
    Dividing by f would do too, but such scores would then drown the other members of an ensemble.
    """
    if power == 0 and popularity_power == 0:
        return None
    factors = (data.item_counts + 1.0) ** popularity_power
    if power:
        recent = data.counts_since(_days_ago(data, days, "trend"))
        factors *= ((recent + 1) / (data.item_counts + 10)) ** power
    median = np.median(factors)
    return Scales(
        factors.astype(np.float32), (2 * median**2 / (median + factors)).astype(np.float32)
    )


def popularity(data: Interactions, days: float) -> Floats:
    """Buyers in the last `days`."""
    return _buyers_since(data, _days_ago(data, days, "days"))


def recent_popularity(data: Interactions) -> Floats:
    """For someone of whom nothing is known: a week, or longer if that holds few of the events."""
    if data.timeline is None:
        return data.item_counts.astype(np.float32)
    return _buyers_since(data, _start_of_recent(data))


def recent_shares(data: Interactions) -> Floats:
    """Each item's share of the recent baskets, which all count alike however large they are.

    So do users in a metric. Without times, recent baskets are each user's last one. In a log with
    no order at all, a user's items are one basket.
    """
    history = data.histories(data.users, data.items)
    if not data.has_order:
        pairs = data.pairs
        shares = pairs.scale_rows(1 / np.maximum(pairs.lengths, 1)).column_sums()
    else:
        baskets, time = history.baskets(), history.column("time")
        is_recent = history.baskets_back() == 0 if time is None else time >= _start_of_recent(data)
        weights = np.where(is_recent, 1, EARLIER_WEIGHT) / np.bincount(baskets)[baskets]
        shares = history.entries.with_values(weights).column_sums()
    return np.asarray(shares / shares.sum(), np.float32)


def _start_of_recent(data: Interactions) -> float:
    return min(_days_ago(data, FALLBACK_DAYS, "days"), _timeline(data, "days").end)


def _buyers_since(data: Interactions, start: float) -> Floats:
    """Buyers of all time break ties, as a fraction."""
    fraction = data.item_counts / (data.item_counts.max() + 1)
    return np.asarray(data.counts_since(start) + fraction, np.float32)


def _days_ago(data: Interactions, days: float, setting: str) -> float:
    return _timeline(data, setting).now(days) - days * DAY


def _timeline(data: Interactions, setting: str) -> Timeline:
    if data.timeline is None:
        raise DataError(f"The setting {setting} needs times; name their column with --time-col.")
    return data.timeline
