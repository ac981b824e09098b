"""The baskets of a whole log, as `History` defines them, and the order of their IDs."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsmith.arrays import Array, Doubles, Indices, bounds
from recsmith.data.history import History, concatenate
from recsmith.data.interactions import Interactions

# With fewer users of two baskets than this, the log has one date, or its users are orders.
MIN_RETURNING_SHARE = 0.02
# Times that are only to the day still part the few sessions that go on past midnight.
MIN_ORDERED_SESSIONS = 0.25
SAMPLE_USERS = 5_000
SESSION_COLUMN = re.compile("session|visit(?!or)", re.IGNORECASE)


class Baskets:
    """The basket of each event and dislike, numbered through the users and from the oldest on.

    A place counts only the user's baskets that hold an event, from 0. A basket of dislikes alone
    has the place of the one before it.
    """

    def __init__(self, data: Interactions) -> None:
        both = concatenate([data.events, data.dislikes]) if len(data.dislikes) else data.events
        history = History.of(replace(both, item=np.zeros_like(both.item)), (len(data.users), 1))
        number = np.empty(len(both), np.int32)
        number[history.positions] = history.baskets()
        self.of_events, self.of_dislikes = np.split(number, [len(data)])
        self.user = np.empty(number.max(initial=-1) + 1, np.int32)
        self.user[number] = both.user
        self.has_event = np.bincount(self.of_events, minlength=len(self.user)) > 0
        self.per_user = np.bincount(self.user[self.has_event], minlength=len(data.users))
        earlier = np.cumsum(self.per_user) - self.per_user
        self.place = (np.cumsum(self.has_event) - 1 - earlier[self.user]).astype(np.int32)

    def __len__(self) -> int:
        return len(self.user)

    @property
    def are_single_events(self) -> bool:
        return len(self) == len(self.of_events) + len(self.of_dislikes)

    def spread(self, values: Array) -> tuple[Array, Array]:
        """From a value for each basket, those of the events and those of the dislikes."""
        return values[self.of_events], values[self.of_dislikes]


def is_timed(data: Interactions) -> bool:
    return data.timeline is not None and data.timeline.days > 0


def names_sessions(column: str) -> bool:
    return bool(SESSION_COLUMN.search(column))


def is_of_sessions(data: Interactions) -> bool:
    return names_sessions(data.report.columns.get("user", ""))


def has_returning_users(data: Interactions) -> bool:
    """Whether the baskets tell anything: they do not if hardly any user has two."""
    least = MIN_ORDERED_SESSIONS if is_of_sessions(data) else MIN_RETURNING_SHARE
    return returning_share(data) > least


def returning_share(data: Interactions) -> float:
    """Of the users with two events, the share who have two baskets."""
    events, dislikes = (each.user < SAMPLE_USERS for each in (data.events, data.dislikes))
    sample = data.select(events, dislikes)  # users are in the order of their hashes
    returning, able = Baskets(sample).per_user > 1, np.bincount(sample.events.user) > 1
    return float(returning.sum() / max(able.sum(), 1))


def basket_times(data: Interactions) -> tuple[Doubles, Doubles]:
    """Of the events and of the dislikes. All the lines of a basket have the time of its last."""
    time, disliked = data.events.time, data.dislikes.time
    assert time is not None
    assert disliked is not None
    if data.events.basket is None:
        return time, disliked
    baskets = Baskets(data)
    last = bounds(baskets.of_events, time, len(baskets))[1]
    np.maximum.at(last, baskets.of_dislikes, disliked)
    return baskets.spread(last)


def natural_ranks(ids: pa.Array) -> Indices:
    """Ranks from 1 in the order in which IDs are counted: B2 before B10. Equal IDs share one."""
    import pyarrow.compute as pc

    numbers = ids if pa.types.is_integer(ids.type) else None
    if numbers is None:
        ids = ids.cast(pa.large_string())
        prefix = ids[0].as_py().rstrip("0123456789") if len(ids) else ""
        digits = pc.utf8_slice_codeunits(ids, len(prefix)) if prefix else ids
        with suppress(pa.ArrowInvalid):  # most are numbered plainly, and so sort much faster
            plain = digits.cast(pa.uint64())
            if plain.cast(ids.type).equals(digits) and pc.all(pc.starts_with(ids, prefix)).as_py():
                numbers = plain
    if numbers is not None:
        return np.unique(numbers, return_inverse=True)[1].astype(np.int32) + np.int32(1)
    if len(pc.binary_length(ids).unique()) == 1:  # as text, IDs of one length count up already
        return np.asarray(pc.rank(ids, tiebreaker="dense"), np.int32)
    distinct = pc.unique(ids)
    head = pc.utf8_rtrim(distinct, "0123456789")
    number = pc.utf8_ltrim(pc.replace_substring_regex(distinct, r"(?s)^.*[^0-9]", ""), "0")
    keys = {"head": head, "digits": pc.utf8_length(number), "number": number, "id": distinct}
    order = pc.sort_indices(pa.table(keys), sort_keys=[(name, "ascending") for name in keys])
    return np.asarray(pc.index_in(ids, distinct.take(order)), np.int32) + np.int32(1)
