"""A log of who liked what, by position."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs, Mask
from recsmith.data.catalogue import Catalogue, has_features
from recsmith.data.ids import Ids
from recsmith.data.report import ReadReport
from recsmith.data.timeline import DAY as DAY
from recsmith.data.timeline import Timeline
from recsmith.kernels.codes import mark
from recsmith.kernels.csr import CSR

LARGEST_WEIGHT = 1e12  # its square, summed over users, still fits in float32


@dataclass(frozen=True, eq=False)
class Events:
    """Rows of a log in their given order. `time` is in Unix seconds.

    Likes and dislikes are kept apart, so where there are no times, `step` orders them together.
    """

    user: Indices
    item: Indices
    time: Doubles | None = None
    weight: Floats | None = None
    rating: Floats | None = None
    step: Indices | None = None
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


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """What `read` returns: the events, and the IDs that their positions stand for.

    Every one of `items` has a like. `dislikes` are low ratings, by position in `disliked_items`:
    those are never recommended to that user, and teach only models of ratings. `catalogue` and
    `people` are the tables of items and of users. `pruned` holds the events that `core` removed:
    no model learns from them, but their users have still had those items.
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
        return self.events.pairs(self.shape)

    @cached_property
    def rated(self) -> "Interactions":
        """The log with its dislikes among the likes."""
        if len(self.dislikes) == 0:
            return self
        none = self.dislikes.select(np.zeros(len(self.dislikes), bool))
        low = replace(self, items=self.disliked_items, events=self.dislikes, dislikes=none)
        return replace(self, dislikes=none).joined(low.compacted())

    def widened(self, items: bool, users: bool) -> "Interactions":
        """With the listed items that have no like, or users who have no event, after the rest."""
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

    def disevents_among(self, items: Ids) -> Events:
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

    def select(self, likes: Mask, dislikes: Mask | None = None) -> "Interactions":
        """Some of the events, with no trace of the rest for a model: not even their IDs remain."""
        kept = self.dislikes if dislikes is None else self.dislikes.select(dislikes)
        return replace(
            self, events=self.events.select(likes), dislikes=kept, pruned=None
        ).compacted()

    def compacted(self) -> "Interactions":
        """Without the items that have no like, and the users who have no event."""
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
        likes = users[self.events.user] & items[self.events.item]
        disliked = np.append(items, False)[self.items.locate(self.disliked_items)]
        dislikes = users[self.dislikes.user] & disliked[self.dislikes.item]
        if likes.all() and dislikes.all():
            return self
        rest = self.select(~likes, ~dislikes)
        bare = Interactions(rest.users, rest.items, rest.events, rest.dislikes, rest.disliked_items)
        return replace(self.select(likes, dislikes), pruned=bare)

    def pairs_in(self, users: Ids, items: Ids) -> CSR:
        """The pairs by position in other IDs, less those that are not there."""
        moved = self.events.renumbered(users.locate(self.users), items.locate(self.items))
        return moved.pairs((len(users), len(items)))

    def joined(self, other: "Interactions") -> "Interactions":
        """Both logs as one. A column that only one of them has is left out."""
        users, items = self.users.union(other.users), self.items.union(other.items)
        disliked = self.disliked_items.union(other.disliked_items)
        moves = [(part, users.locate(part.users)) for part in (self, other)]
        likes = concatenate(
            [part.events_among(items).renumbered(moved, None) for part, moved in moves]
        )
        dislikes = concatenate(
            [part.disevents_among(disliked).renumbered(moved, None) for part, moved in moves]
        )
        return replace(
            self, users=users, items=items, events=likes, dislikes=dislikes, disliked_items=disliked
        )


def _used(size: int, *positions: Indices) -> Mask:
    used = np.zeros(size, bool)
    for some in positions:
        mark(some, used)
    return used


def concatenate(parts: list[Events]) -> Events:
    def column(name: str) -> Array | None:
        pieces = [getattr(part, name) for part in parts]
        return None if any(piece is None for piece in pieces) else np.concatenate(pieces)

    return Events(*(column(each.name) for each in fields(Events)))  # type: ignore[arg-type]
