"""What time does to any model: event decay, item trend and recent popularity."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Doubles, Floats
from recsmith.data.ids import Ids
from recsmith.data.interactions import DAY, Events, Interactions, concatenate
from recsmith.errors import DataError
from recsmith.kernels.rows import Rows

# Older events still order a dormant user's list, and their products stay normal floats.
MOST_HALVINGS = 40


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

    def matrix(self, data: Interactions, items: Ids | None = None) -> Rows:
        """Users x items: those of the `scope`, or the items given."""
        data = self.scope(data)
        items = data.items if items is None else items
        shape = len(data.users), len(items)
        if self.ratings:
            events = concatenate([data.likes_among(items), data.dislikes_among(items)])
            if events.rating is None:
                raise DataError(
                    "Learning ratings needs ratings; name their column with --rating-col."
                )
            # A pair rated twice has the mean. An entry of 0 would be no entry.
            sums = Rows.from_pairs(events.user, events.item, shape, events.rating, add=True)
            means = sums.values / Rows.from_pairs(events.user, events.item, shape, add=True).values
            return sums.with_values(np.where(means == 0, 1e-6, means))
        if self.ordered:
            return _numbered(data.likes_among(items), shape)
        if (
            not (self.half_life or self.counts_repeats)
            and data.likes.weight is None
            and items is data.items
        ):
            return data.pairs
        return self._rows(data.likes_among(items), shape)

    def _rows(self, events: Events, shape: tuple[int, int]) -> Rows:
        weights = events.weight
        if self.half_life is not None:
            time = _times(events, "half_life")
            halvings = np.minimum(
                (time.max(initial=-np.inf) - time) / (DAY * self.half_life), MOST_HALVINGS
            )
            decay = np.exp2(-halvings, dtype=np.float32)
            weights = decay if weights is None else weights * decay
        add = self.counts_repeats or events.weight is not None
        return Rows.from_pairs(events.user, events.item, shape, weights, add=add)

    def extended(self, histories: Rows, fresh: Events, worth: float = 1) -> Rows:
        """The histories with events that have just happened, each of that `worth`."""
        if self.ordered:
            later, last = _numbered(fresh, histories.shape), np.zeros(histories.height)
            np.maximum.at(last, histories.row_numbers(), histories.values)
            return later.with_values(later.values + last[later.row_numbers()]).union(histories)
        latest = self._replace(half_life=None)._rows(fresh, histories.shape)
        return latest.with_values(worth * latest.values).union(histories, add=self.counts_repeats)


def _numbered(events: Events, shape: tuple[int, int]) -> Rows:
    """By time and then by row. An item had twice stands where it was had last."""
    order = np.lexsort((events.user,) if events.time is None else (events.time, events.user))
    user = events.user[order]
    counts = np.bincount(user, minlength=shape[0])
    number = np.arange(1, len(user) + 1) - (np.cumsum(counts) - counts)[user]
    return Rows.from_pairs(user, events.item[order], shape, number)


def trend_factors(data: Interactions, power: float, days: float) -> Floats | None:
    """((recent buyers + 1) / (all buyers + 10)) ^ power for each item."""
    if power == 0:
        return None
    _times(data.likes, "trend")
    share = (data.recent_counts(days) + 1) / (data.item_counts + 10)
    return np.asarray(share**power, np.float32)


def popularity(data: Interactions, days: float | None) -> Floats:
    """Buyers in the last `days`, or ever. Buyers of all time break ties, as a fraction."""
    if days is None:
        return data.item_counts.astype(np.float32)
    _times(data.likes, "days")
    fraction = data.item_counts / (data.item_counts.max() + 1)
    return np.asarray(data.recent_counts(days) + fraction, np.float32)


def recent_popularity(data: Interactions) -> Floats:
    """What is recommended to someone of whom nothing is known."""
    return popularity(data, data.recent_days)


def _times(events: Events, setting: str) -> Doubles:
    if events.time is None:
        raise DataError(f"The setting {setting} needs times; name their column with --time-col.")
    return events.time
