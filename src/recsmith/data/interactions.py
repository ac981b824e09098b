"""A log of who interacted with what, by position."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs, Mask, bounds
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
        basket_ids: The ID that each basket number of the events stands for, as text.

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
    basket_ids: pa.Array | None = None

    def __len__(self) -> int:
        return len(self.events)

    def __repr__(self) -> str:
        return f"<Interactions: {self.summary()}>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def has_steps(self) -> bool:
        """Whether steps were read. Others only note the order of the rows."""
        return self.events.step is not None and "order" in self.report.columns

    @property
    def has_order(self) -> bool:
        """Whether times, steps or baskets order the events, so that the rows do not."""
        return self.has_steps or self.events.time is not None or self.events.basket is not None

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
            The columns user and item, and those of time (in UTC), weight, rating, step and basket
            that were read. The IDs of baskets are text. Low ratings are among the rows.
            Rows that reading dropped are not.

        Example:
            >>> rs.read("orders.csv").to_frame().groupby("item").size()
        """
        import pandas as pd

        whole = self.rated
        events = whole.events
        if events.step is not None and not self.has_steps:  # puts low ratings back among the others
            events = events.take(np.argsort(events.step, kind="stable"))
        columns = {
            "user": whole.users.labels(events.user),
            "item": whole.items.labels(events.item),
            "time": None if events.time is None else (events.time * 1e6).round().astype("M8[us]"),
            "weight": events.weight,
            "rating": events.rating,
            "step": _whole_numbers(events.step) if self.has_steps else None,
        }
        if events.basket is not None and whole.basket_ids is not None:
            ids = whole.basket_ids.take(events.basket).to_pandas()
            columns["basket"] = ids.where(ids != "")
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

    def of_users(self, users: Ids) -> "Interactions":
        wanted = users.locate(self.users) >= 0
        return self.select(wanted[self.events.user], wanted[self.dislikes.user])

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
        if self.basket_ids is None or other.basket_ids is None:
            return self
        first = np.int32(len(other.basket_ids))
        events, dislikes = (
            each if each.basket is None else replace(each, basket=each.basket + first)
            for each in (self.events, self.dislikes)
        )
        ids = pa.concat_arrays([other.basket_ids, self.basket_ids])
        return replace(self, events=events, dislikes=dislikes, basket_ids=ids)

    def with_steps_after(self, other: "Interactions") -> "Interactions":
        """A user's steps move up together, if they do not all follow that user's in `other`."""
        if self.events.step is None or other.events.step is None:
            return self
        first, last = self.step_bounds(self.users)[0], other.step_bounds(self.users)[1]
        return self.with_steps_moved(np.where(first <= last, last + 1 - first, 0))

    def with_steps_moved(self, shift: Doubles) -> "Interactions":
        """By an amount for each user."""
        events, dislikes = (
            each if each.step is None else replace(each, step=each.step + shift[each.user])
            for each in (self.events, self.dislikes)
        )
        return replace(self, events=events, dislikes=dislikes)

    def step_bounds(self, users: Ids) -> tuple[Doubles, Doubles]:
        """The first and the last step of each of `users`: inf and -inf for one who has none."""
        both = concatenate([self.events, self.dislikes]).renumbered(users.locate(self.users), None)
        assert both.step is not None
        return bounds(both.user, both.step, len(users))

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
        # One list of basket IDs begins with the other: see `with_baskets_after`.
        basket_ids = max((self.basket_ids, other.basket_ids), key=lambda ids: len(ids or ()))
        return replace(
            self,
            basket_ids=None if events.basket is None else basket_ids,
            users=users,
            items=items,
            events=events,
            dislikes=dislikes,
            disliked_items=disliked,
        )


def _whole_numbers(values: Doubles | None) -> Array | None:
    """As integers, if that loses nothing."""
    if values is None or not ((values % 1 == 0) & (np.abs(values) < 2**53)).all():
        return values
    return values.astype(np.int64)


def _used(size: int, *positions: Indices) -> Mask:
    used = np.zeros(size, bool)
    for some in positions:
        mark(some, used)
    return used
