"""A log of who interacted with what, by position."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask
from recsmith.data.catalogue import Catalogue, has_features
from recsmith.data.history import Events, History, concatenate
from recsmith.data.ids import Ids
from recsmith.data.report import ReadReport
from recsmith.data.timeline import Timeline
from recsmith.kernels.codes import mark
from recsmith.kernels.csr import CSR

if TYPE_CHECKING:
    import pandas as pd

LARGEST_WEIGHT = 1e12  # its square, summed over users, still fits in float32


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """What `read` returns: the events, and the IDs that their positions stand for.

    Attributes:
        users: The IDs of the users.
        items: The IDs of the items that have an event.
        events: The interactions, by position in those.
        dislikes: The low ratings, by position in `disliked_items`. Such an item is never
            recommended to that user, and they teach only models of ratings.
        catalogue: The table of items.
        people: The table of users.
        report: What reading did with every row.
        pruned: The events that were too few to keep. No model learns from them, but their users
            have still had those items.

    Example:
        >>> n_users, n_items = rs.read("orders.csv").shape
    """

    users: Ids
    items: Ids
    events: Events
    dislikes: Events
    disliked_items: Ids
    catalogue: Catalogue | None = None
    report: ReadReport = field(default_factory=ReadReport)
    people: Catalogue | None = None
    pruned: "Interactions | None" = None

    def __len__(self) -> int:
        return len(self.events)

    def __repr__(self) -> str:
        return f"<Interactions: {self.summary()}>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def pairs(self) -> CSR:
        """Users x items, with a 1 for each distinct pair."""
        return self._history.matrix()

    @cached_property
    def _history(self) -> History:
        return History.of(self.events, self.shape)

    def histories(self, users: Ids, items: Ids) -> History:
        """The events of each of `users`, by position in `items`, less those that are not there."""
        shape = len(self.users), len(items)
        if items is self.items or np.array_equal(
            items.locate(self.items), np.arange(self.shape[1])
        ):
            history = self._history.resized(len(items))
        else:
            history = History.of(self.events_among(items), shape)
        if len(self.dislikes):
            history = history._replace(dislikes=History.of(self.dislikes_among(items), shape))
        return history if users is self.users else history.take(self.users.locate(users))

    def to_frame(self) -> "pd.DataFrame":
        """The log as a data frame, with a row for each event.

        Returns:
            The columns user and item, and those of time (in UTC), weight, rating and basket that
            were read. Low ratings are among the rows. Rows that reading dropped are not.

        Example:
            >>> rs.read("orders.csv").to_frame().groupby("item").size()
        """
        import pandas as pd

        whole = self.rated
        events = whole.events
        if events.step is not None:  # puts low ratings back among the others
            events = events.take(np.argsort(events.step, kind="stable"))
        columns = {
            "user": whole.users.labels(events.user),
            "item": whole.items.labels(events.item),
            "time": None if events.time is None else (events.time * 1e6).round().astype("M8[us]"),
            "weight": events.weight,
            "rating": events.rating,
            "basket": events.basket,
        }
        return pd.DataFrame({name: each for name, each in columns.items() if each is not None})

    @cached_property
    def rated(self) -> "Interactions":
        """The log with its dislikes among its events."""
        if len(self.dislikes) == 0:
            return self
        none = self.dislikes.select(np.zeros(len(self.dislikes), bool))
        low = replace(self, items=self.disliked_items, events=self.dislikes, dislikes=none)
        return replace(self, dislikes=none).joined(low.compacted())

    def widened(self, items: bool, users: bool) -> "Interactions":
        """With the listed items and users that have no event, after the rest."""
        more_items = self.catalogue if items and has_features(self.catalogue) else None
        more_users = self.people if users and has_features(self.people) else None
        if more_items is None and more_users is None:
            return self
        if (items, users) not in self._widened:
            self._widened[items, users] = replace(
                self,
                items=self.items.extended(more_items.ids) if more_items else self.items,
                users=self.users.extended(more_users.ids) if more_users else self.users,
            )
        return self._widened[items, users]

    @cached_property
    def _widened(self) -> dict[tuple[bool, bool], "Interactions"]:
        return {}

    def without_paths(self) -> "Interactions":
        """To be saved with a model, which should not tell where its files were."""
        options = {n: v for n, v in self.report.options.items() if n not in ("items", "users")}
        return replace(self, report=replace(self.report, options=options, source=None))

    def events_among(self, items: Ids) -> Events:
        """By position in other IDs of items, less those that are not there."""
        return (
            self.events
            if items is self.items
            else self.events.renumbered(None, items.locate(self.items))
        )

    def dislikes_among(self, items: Ids) -> Events:
        return self.dislikes.renumbered(None, items.locate(self.disliked_items))

    @cached_property
    def item_counts(self) -> Longs:
        """How many users have each item."""
        return self.pairs.column_counts()

    @cached_property
    def timeline(self) -> Timeline | None:
        time = self.events.time
        return None if time is None or len(time) == 0 else Timeline(time)

    def counts_since(self, start: float) -> Longs:
        """How many users had each item from that time on."""
        if start not in self._counts_since:
            assert self.events.time is not None
            recent = self.events.select(self.events.time >= start)
            self._counts_since[start] = recent.pairs(self.shape).column_counts()
        return self._counts_since[start]

    @cached_property
    def _counts_since(self) -> dict[float, Longs]:
        return {}

    def mean_ratings(self, items: Ids) -> Floats:
        """Of each of `items`, drawn towards the mean of all ratings, which an unknown one gets."""
        rated = self.rated
        item, rating = rated.events.item, rated.events.rating
        assert rating is not None
        sums, counts = (np.append(np.bincount(item, each), 0) for each in (rating, None))
        means = (sums + rating.mean(dtype=float)) / (counts + 1)
        return np.asarray(means[rated.items.locate(items)], np.float32)

    def summary(self) -> str:
        users, items = self.shape
        pairs = len(self.pairs.indices)
        return (
            f"{users:,} users x {items:,} items, {pairs:,} pairs "
            f"({pairs / max(users * items, 1):.3%} dense) from {len(self):,} events"
        )

    def select(self, events: Mask, dislikes: Mask | None = None) -> "Interactions":
        """Some of the events, with no trace of the rest for a model: not even their IDs remain."""
        kept = self.dislikes if dislikes is None else self.dislikes.select(dislikes)
        return replace(
            self, events=self.events.select(events), dislikes=kept, pruned=None
        ).compacted()

    def compacted(self) -> "Interactions":
        """Without the items that only have dislikes, and the users who have nothing."""
        items = _used(len(self.items), self.events.item)
        users = _used(len(self.users), self.events.user, self.dislikes.user)
        if users.all() and items.all():
            return self
        new_user, new_item = (
            np.where(u, np.cumsum(u, dtype=np.int32) - 1, -1) for u in (users, items)
        )
        return replace(
            self,
            users=self.users.subset(np.flatnonzero(users)),
            items=self.items.subset(np.flatnonzero(items)),
            events=self.events.renumbered(new_user, new_item),
            dislikes=self.dislikes.renumbered(new_user, None),
        )

    def core(self, min_per_user: int, min_per_item: int) -> "Interactions":
        """The largest part in which every user and item has that many distinct partners."""
        user, item = self.pairs.row_numbers(), self.pairs.indices
        while True:
            users = np.bincount(user, minlength=len(self.users)) >= min_per_user
            items = np.bincount(item, minlength=len(self.items)) >= min_per_item
            keep = users[user] & items[item]
            if keep.all():
                break
            user, item = user[keep], item[keep]
        events = users[self.events.user] & items[self.events.item]
        disliked = np.append(items, False)[self.items.locate(self.disliked_items)]
        dislikes = users[self.dislikes.user] & disliked[self.dislikes.item]
        if events.all() and dislikes.all():
            return self
        rest = self.select(~events, ~dislikes)
        bare = Interactions(rest.users, rest.items, rest.events, rest.dislikes, rest.disliked_items)
        return replace(self.select(events, dislikes), pruned=bare)

    def pairs_in(self, users: Ids, items: Ids) -> CSR:
        """The pairs by position in other IDs, less those that are not there."""
        moved = self.events.renumbered(users.locate(self.users), items.locate(self.items))
        return moved.pairs((len(users), len(items)))

    def with_baskets_after(self, other: "Interactions") -> "Interactions":
        """Each file numbers its baskets from 0, so those of a second one have to move."""
        known = [each.basket for each in (other.events, other.dislikes) if each.basket is not None]
        first = np.int32(1 + max((codes.max(initial=-1) for codes in known), default=-1))
        events, dislikes = (
            each if each.basket is None else replace(each, basket=each.basket + first)
            for each in (self.events, self.dislikes)
        )
        return replace(self, events=events, dislikes=dislikes)

    def joined(self, other: "Interactions") -> "Interactions":
        """Both logs as one. A column that only one of them has is left out."""
        users, items = self.users.union(other.users), self.items.union(other.items)
        disliked = self.disliked_items.union(other.disliked_items)
        moves = [(part, users.locate(part.users)) for part in (self, other)]
        events = concatenate(
            [part.events_among(items).renumbered(moved, None) for part, moved in moves]
        )
        dislikes = concatenate(
            [part.dislikes_among(disliked).renumbered(moved, None) for part, moved in moves]
        )
        return replace(
            self,
            users=users,
            items=items,
            events=events,
            dislikes=dislikes,
            disliked_items=disliked,
        )


def _used(size: int, *positions: Indices) -> Mask:
    used = np.zeros(size, bool)
    for some in positions:
        mark(some, used)
    return used
