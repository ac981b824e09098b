"""What time does to any model: event decay, item trend and recent popularity."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats
from recsmith.data.ids import Ids
from recsmith.data.interactions import Events, Interactions, concatenate
from recsmith.data.timeline import DAY, Timeline
from recsmith.errors import DataError
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales

# Older events still order a dormant user's list, and their products stay normal floats.
MAX_HALVINGS = 40
FALLBACK_DAYS = 7.0


class Weighting(NamedTuple):
    """How events become matrix entries. A pair counts once, as its latest event, unless the log
    has weights or `counts_repeats` is set; then its events add up.
    """

    half_life: float | None = None
    counts_repeats: bool = False
    ratings: bool = False  # the entries are the ratings, low ones too
    ordered: bool = False  # the entries number each user's items, from 1 for the earliest
    new_items: bool = False  # listed items that have no like get columns too
    new_users: bool = False  # and listed users who have no event get rows

    def scope(self, data: Interactions) -> Interactions:
        """The log with all the users and items that the matrix has."""
        return data.widened(self.new_items, self.new_users)

    def matrix(self, data: Interactions, items: Ids | None = None) -> CSR:
        """Users x items: those of the `scope`, or the items given."""
        data = self.scope(data)
        items = data.items if items is None else items
        shape = len(data.users), len(items)
        if self.ratings:
            events = concatenate([data.events_among(items), data.disevents_among(items)])
            if events.rating is None:
                raise DataError(
                    "Learning ratings needs ratings; name their column with --rating-col."
                )
            # A pair rated twice has the mean. An entry of 0 would be no entry.
            sums = CSR.from_pairs(events.user, events.item, shape, events.rating, add=True)
            means = sums.values / CSR.from_pairs(events.user, events.item, shape, add=True).values
            return sums.with_values(np.where(means == 0, 1e-6, means))
        if self.ordered:
            return _numbered(data.events_among(items), shape)
        if (
            not (self.half_life or self.counts_repeats)
            and data.events.weight is None
            and items is data.items
        ):
            return data.pairs
        events = data.events_among(items)
        weights = events.weight
        if self.half_life is not None:
            ages = _timeline(data, "half_life").now(self.half_life) - np.asarray(events.time)
            halvings = (ages / (DAY * self.half_life)).clip(0, MAX_HALVINGS)
            decay = np.exp2(-halvings, dtype=np.float32)
            weights = decay if weights is None else weights * decay
        add = self.counts_repeats or events.weight is not None
        return CSR.from_pairs(events.user, events.item, shape, weights, add=add)

    def extended(self, histories: CSR, fresh: Events) -> CSR:
        """The histories with events that have just happened."""
        if self.ordered:
            later, last = _numbered(fresh, histories.shape), np.zeros(histories.n_rows)
            np.maximum.at(last, histories.row_numbers(), histories.values)
            return later.with_values(later.values + last[later.row_numbers()]).union(histories)
        add = self.counts_repeats
        latest = CSR.from_pairs(fresh.user, fresh.item, histories.shape, fresh.weight, add=add)
        return latest.union(histories, add=add)


def _numbered(events: Events, shape: tuple[int, int]) -> CSR:
    """By time and then by row. An item had twice stands where it was had last."""
    order = np.lexsort((events.user,) if events.time is None else (events.time, events.user))
    user = events.user[order]
    counts = np.bincount(user, minlength=shape[0])
    number = np.arange(1, len(user) + 1) - (np.cumsum(counts) - counts)[user]
    return CSR.from_pairs(user, events.item[order], shape, number)


def trend_factors(data: Interactions, power: float, days: float) -> Scales | None:
    """f = ((recent buyers + 1) / (all buyers + 10)) ^ power for each item.

    A negative score would fall with f, so its factor is 2 m^2 / (m + f), with m the median of f.
    Dividing by f would do too, but such scores would then drown a blend's other members.
    """
    if power == 0:
        return None
    recent = data.counts_since(_days_ago(data, days, "trend"))
    factors = ((recent + 1) / (data.item_counts + 10)) ** power
    median = np.median(factors)
    return Scales(
        factors.astype(np.float32), (2 * median**2 / (median + factors)).astype(np.float32)
    )


def popularity(data: Interactions, days: float) -> Floats:
    """Buyers in the last `days`."""
    return _buyers_since(data, _days_ago(data, days, "days"))


def recent_popularity(data: Interactions) -> Floats:
    """For someone of whom nothing is known: a week, or longer if that holds few of the events."""
    if (timeline := data.timeline) is None:
        return data.item_counts.astype(np.float32)
    return _buyers_since(data, min(_days_ago(data, FALLBACK_DAYS, "days"), timeline.end))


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
