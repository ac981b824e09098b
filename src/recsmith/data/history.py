"""Events, and the events of a batch of users. Stored users, visitors and carts are all this."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Mask
from recsmith.kernels.csr import CSR
from recsmith.kernels.ordering import count_baskets_back

NO_NUMBERS, NO_CODES = np.empty(0), np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Events:
    """Rows of a log in their given order. `time` is in Unix seconds.

    `step` orders the events that times do not. Baskets are numbered in the order of their IDs.
    """

    user: Indices
    item: Indices
    time: Doubles | None = None
    weight: Floats | None = None
    rating: Floats | None = None
    step: Doubles | None = None
    basket: Indices | None = None

    def __len__(self) -> int:
        return len(self.user)

    def select(self, keep: Mask) -> "Events":
        return self if keep.all() else self.take(keep)

    def take(self, rows: Array) -> "Events":
        columns = (getattr(self, column.name) for column in fields(self))
        return Events(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]

    def renumbered(self, users: Indices | None, items: Indices | None) -> "Events":
        """With each position replaced by its entry in `users` or `items`; -1 drops the event."""
        user = self.user if users is None else users[self.user]
        moved = replace(self, user=user, item=self.item if items is None else items[self.item])
        return moved.select((moved.user >= 0) & (moved.item >= 0))

    def pairs(self, shape: tuple[int, int]) -> CSR:
        return CSR.from_pairs(self.user, self.item, shape)


def concatenate(parts: list[Events], keep_columns: bool = False) -> Events:
    """A column that some part lacks is left out, or with `keep_columns` is NaN or -1 there."""

    def column(name: str) -> Array | None:
        pieces = [getattr(part, name) for part in parts]
        known = [piece for piece in pieces if piece is not None]
        if not known or (len(known) < len(pieces) and not keep_columns):
            return None
        gap = known[0].dtype.type(np.nan if known[0].dtype.kind == "f" else -1)
        filled = zip(pieces, parts, strict=True)
        return np.concatenate([np.full(len(p), gap) if c is None else c for c, p in filled])

    return Events(*(column(each.name) for each in fields(Events)))  # type: ignore[arg-type]


class History(NamedTuple):
    """A row of events for each user of a batch, from which a model derives what it wants.

    `entries` has one for every event, with each row sorted by item. Its values are the bits of
    the events' positions in `log`, so cutting a history never copies times or weights. An event
    that a caller has just given has the user -1 in `log`, and NaN for what it does not say.
    """

    entries: CSR
    log: Events
    may_repeat: bool  # False where no row has an item twice
    dislikes: "History | None" = None

    @staticmethod
    def of(events: Events, shape: tuple[int, int], rows: Indices | None = None) -> "History":
        """Each event goes into the row of its user, or into the one that `rows` gives."""
        positions = np.arange(len(events), dtype=np.int32).view(np.float32)
        entries = CSR.from_entries(
            events.user if rows is None else rows, events.item, shape, positions
        )
        return History(
            entries, events, bool(np.count_nonzero(entries.indices[1:] == entries.indices[:-1]))
        )

    @staticmethod
    def of_new(events: Events, shape: tuple[int, int]) -> "History":
        """Of events that are in no model's log. Their users are the rows."""
        return History.of(
            replace(events, user=np.full(len(events), -1, np.int32)), shape, events.user
        )

    @property
    def indptr(self) -> Array:
        return self.entries.indptr

    @property
    def items(self) -> Indices:
        return self.entries.indices

    @property
    def positions(self) -> Indices:
        return self.entries.values.view(np.int32)

    def column(self, name: str) -> Array | None:
        """The time, weight, rating or basket of each of `items`, if the events have any."""
        values: Array | None = getattr(self.log, name)
        return None if values is None else values.take(self.positions)

    def baskets_back(self, time: Array | None = None) -> Indices:
        """For each event, how many baskets of its row came later: 0 for the latest.

        A basket is the events with one basket number, or else with one time and step. Where the
        log has none of the three, each event is a basket, in the order given. `time` stands in
        for the events' own times.
        """
        log, positions = self.log, self.positions
        if time is not None:
            log = replace(log.take(positions), time=time.astype(np.float64))
            positions = np.arange(len(positions), dtype=np.int32)
        back = np.empty(len(positions), np.int32)
        time, step = (NO_NUMBERS if each is None else each for each in (log.time, log.step))
        basket = NO_CODES if log.basket is None else log.basket
        count_baskets_back(self.indptr, positions, log.user, time, step, basket, back)
        return back

    def order(self, time: Array | None = None) -> Array:
        """The entries of each row from the oldest on. Those of one basket go by item."""
        rows = self.entries.row_numbers().astype(np.int64)
        return np.argsort((rows << 32) - self.baskets_back(time), kind="stable")

    def baskets(self) -> Indices:
        """Each event's basket, numbered through all the rows, and in each from the oldest on."""
        back, rows = self.baskets_back(), self.entries.row_numbers()
        counts = np.zeros(self.entries.n_rows, np.int32)
        np.maximum.at(counts, rows, back + np.int32(1))
        return np.asarray(np.cumsum(counts, dtype=np.int32)[rows] - 1 - back)

    def matrix(self, values: Floats | None = None, add: bool = False) -> CSR:
        """One entry a pair: the largest of its events' `values`, or their sum.

        It may write into `values`.
        """
        indptr, items, _, width = self.entries
        values = np.ones(len(items), np.float32) if values is None else values
        if not self.may_repeat:
            return CSR(indptr, items, values, width)
        return CSR(indptr.copy(), items.copy(), values, width).merge_repeats(add)

    def pairs(self) -> CSR:
        """Each row's distinct items, with values that mean nothing."""
        return self.matrix() if self.may_repeat else self.entries

    def disliked(self) -> CSR:
        """The same for its dislikes."""
        return CSR.empty(*self.entries.shape) if self.dislikes is None else self.dislikes.pairs()

    def block(self, start: int, stop: int) -> "History":
        dislikes = self.dislikes and self.dislikes.block(start, stop)
        return History(self.entries.block(start, stop), self.log, self.may_repeat, dislikes)

    def take(self, rows: Array) -> "History":
        """The given rows; -1 gives an empty one."""
        dislikes = self.dislikes and self.dislikes.take(rows)
        return History(self.entries.take(rows), self.log, self.may_repeat, dislikes)

    def resized(self, n_items: int) -> "History":
        """With more items, or without the last ones."""
        dislikes = self.dislikes and self.dislikes.resized(n_items)
        return History(self.entries.resized(n_items), self.log, self.may_repeat, dislikes)

    def without(self, pairs: CSR) -> "History":
        """Less every event and dislike of these pairs."""
        dislikes = self.dislikes and self.dislikes.without(pairs)
        return History(self.entries.without(pairs), self.log, self.may_repeat, dislikes)

    def appended(self, later: "History") -> "History":
        """With later events for each row. A rating or a dislike replaces older ones of its pair."""
        if later.log.time is not None and (later.dislikes or later.log.rating is not None):
            later = self._without_outdated(later)
        own = self if later.dislikes is None else self.without(later.disliked())
        if (ratings := later.column("rating")) is not None:
            own = own.without(later.entries.select(~np.isnan(ratings)))
        dislikes = own.dislikes or later.dislikes
        if own.dislikes and later.dislikes:
            dislikes = own.dislikes.appended(later.dislikes)
        return own.followed_by(later)._replace(dislikes=dislikes)

    def followed_by(self, later: "History") -> "History":
        """The events of both for each row, and no dislikes."""
        if len(self.items) == 0:
            return History(later.entries, later.log, later.may_repeat)
        (first, first_rows), (second, second_rows) = self._events(), later._events()
        events = concatenate([first, second], keep_columns=True)
        rows = np.concatenate((first_rows, second_rows))
        return History.of(events, self.entries.shape, rows)

    def _without_outdated(self, given: "History") -> "History":
        """`given`, less the pairs of which this history has a more recent event."""
        for own in filter(None, (self, self.dislikes)):
            for side in filter(None, (given, given.dislikes)):
                ours, theirs = own.column("time"), side.column("time")
                if ours is not None and theirs is not None and len(theirs):
                    at = side.entries.find(own.entries.row_numbers(), own.items)
                    given = given.without(own.entries.select((at >= 0) & (ours > theirs[at])))
        return given

    def _events(self) -> tuple[Events, Indices]:
        """In the order of the log, and the row of each."""
        order = np.argsort(self.positions, kind="stable")
        return self.log.take(self.positions[order]), self.entries.row_numbers()[order]
