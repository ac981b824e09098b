"""The questions of a split: each is a history, and the items that a model should find for it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsmith.arrays import Array, Indices, Mask, bounds
from recsmith.data.baskets import Baskets
from recsmith.data.history import Events, History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.split.base import Split
from recsmith.kernels.csr import CSR

# Each prefix holds its own copy of a history, so a user has only so many, and fewer in a huge log.
MAX_CASES_PER_USER, MAX_PREFIX_EVENTS = 100, 100_000_000


@dataclass(frozen=True, eq=False)
class Cases:
    """One case for each user, whose history is all that `log` has of them.

    `user` is a position in `asked.users`, and `wanted` is over `asked.items`. A case is `warm` if
    its history has an item of the training part.
    """

    log: Interactions
    asked: Interactions
    user: Indices
    wanted: CSR
    warm: Mask

    def take(self, rows: Array) -> Self:
        wanted = self.wanted.take(rows)
        return replace(self, user=self.user[rows], wanted=wanted, warm=self.warm[rows])

    def histories(self, items: Ids) -> History:
        """A row for each case, by position in `items`."""
        return self.log.histories(self.log.users, items).take(self._rows())

    def _rows(self) -> Indices:
        return self.log.users.locate(self.asked.users)[self.user]


@dataclass(frozen=True, eq=False)
class Prefixes(Cases):
    """One case for each test basket. `log` holds the test events too, and a history has those
    whose place is below the case's `cut`.
    """

    cut: Indices
    places: tuple[Indices, Indices]  # of the events of `log`, and of its dislikes

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), cut=self.cut[rows])

    def histories(self, items: Ids) -> History:
        log, rows = self.log, self._rows()

        def before_cut(events: Events, ids: Ids, place: Indices) -> History:
            moved = items.locate(ids)
            place = place[moved[events.item] >= 0]
            whole = History.of(events.renumbered(None, moved), (len(log.users), len(items)))
            whole = whole.take(rows)
            is_earlier = place[whole.positions] < np.repeat(self.cut, whole.entries.lengths)
            return whole._replace(entries=whole.entries.select(is_earlier))

        history = before_cut(log.events, log.items, self.places[0])
        if len(log.dislikes) == 0:
            return history
        dislikes = before_cut(log.dislikes, log.disliked_items, self.places[1])
        return history._replace(dislikes=dislikes)


def cases_of(split: Split, repeats: bool) -> Cases:
    """Those that have something to find, by user and then from the oldest on."""
    if split.by_prefix:
        return _prefixes(split, repeats)
    asked, known = split.asked, split.known
    wanted = asked.pairs
    if not repeats:
        wanted = wanted.without(known.pairs_in(asked.users, asked.items))
    warm = known.pairs_in(asked.users, split.train.items).lengths > 0
    cases = Cases(known, asked, np.arange(len(warm), dtype=np.int32), wanted, warm)
    return cases.take(np.flatnonzero(wanted.lengths))


def count_repeats(split: Split) -> int:
    """How many of the events that are asked for are of an item that their user had already."""
    asked = split.asked
    had = split.known.pairs_in(asked.users, asked.items)
    if split.by_prefix:  # earlier test events are history too
        return len(asked) - len(asked.pairs.without(had).indices)
    return int(np.count_nonzero(had.find(asked.events.user, asked.events.item) >= 0))


def _prefixes(split: Split, repeats: bool) -> Cases:
    past = split.known.of_users(split.test.users)
    test, baskets = split.test, Baskets(split.test)
    log = past.joined(split.test_after(past)) if len(past.users) else test
    own = baskets.spread(baskets.place)
    places = (
        np.concatenate((np.full(len(past.events), -1, np.int32), own[0])),
        np.concatenate((np.full(len(past.dislikes), -1, np.int32), own[1])),
    )
    user, place, is_new = log.events.user, places[0], np.ones(len(test), bool)
    if not repeats:
        pair = log.pairs.find(user, log.events.item).astype(np.int32)
        first_had = bounds(pair, place, len(log.pairs.indices))[0]
        is_new = (first_had[pair] == place)[len(past) :]
    shape = len(baskets), len(test.items)
    wanted = CSR.from_pairs(baskets.of_events[is_new], test.events.item[is_new], shape)
    row = log.users.locate(test.users)[baskets.user]
    trained = (split.train.items.locate(log.items) >= 0)[log.events.item]
    warm = bounds(user[trained], place[trained], len(log.users))[0][row] < baskets.place
    has_history = bounds(user, place, len(log.users))[0][row] < baskets.place
    cases = Prefixes(log, test, baskets.user, wanted, warm, baskets.place, places)
    usable = np.flatnonzero(has_history & (wanted.lengths > 0))
    lengths = np.bincount(user, minlength=len(log.users))
    return cases.take(usable[_evenly_spread(row[usable], lengths)])


def _evenly_spread(user: Indices, lengths: Array) -> Mask:
    """Marks the cases to keep. A user's are consecutive, and cost the length of their log each."""
    counts, most = np.bincount(user, minlength=len(lengths)), MAX_CASES_PER_USER
    while most > 1 and np.minimum(counts, most) @ lengths > MAX_PREFIX_EVENTS:
        most //= 2
    at, count = np.arange(len(user)) - np.searchsorted(user, user), counts[user]
    return np.asarray((at + 1) * most // count > at * most // count)
