"""Splits that ask for what came later. None of them cuts a basket."""

from dataclasses import replace
from functools import partial

import numpy as np

from recsmith.arrays import Doubles, Mask, bounds
from recsmith.data.baskets import (
    Baskets,
    basket_times,
    has_returning_users,
    is_timed,
    natural_ranks,
)
from recsmith.data.interactions import Interactions
from recsmith.data.split.base import Split, require_share
from recsmith.data.split.random import holdout
from recsmith.data.timeline import MAX_STRAY_SHARE, format_time
from recsmith.errors import DataError

# To keep visits whole, the test set may grow to this many times its size.
MAX_GROWTH = 1.5


def by_time(
    data: Interactions,
    test_share: float = 0.1,
    *,
    at: float | None = None,
    show_newcomers: bool = True,
) -> Split:
    require_share("test_share", test_share)
    if data.events.time is None or data.dislikes.time is None:
        raise DataError("A split by time needs times; name the column with --time-col.")
    time, disliked = basket_times(data)
    start = start_of_last(time, test_share) if at is None else at
    split = Split(
        *_parts(data, time >= start, disliked >= start),
        f"the events from {format_time(start)} on",
        partial(by_time, test_share=test_share, show_newcomers=show_newcomers),
        data,
        in_order=True,
        recipe={"split": "by_time", "test_share": test_share, "at": at},
    )
    return _with_newcomers_shown(split) if show_newcomers else split


def next_event(data: Interactions, test_share: float = 0.1) -> Split:
    require_share("test_share", test_share)
    if is_timed(data):
        time, disliked = basket_times(data)
        start = _start_of_visit(data, time, start_of_last(time, test_share))
        parts = _parts(data, time >= start, disliked >= start)
        protocol = f"each next event from {format_time(start)} on"
    else:
        held = _latest_visits(data, test_share)
        parts = _parts(data, held[data.events.user], held[data.dislikes.user])
        protocol = f"each next event of the last {np.count_nonzero(held):,} visits"
    again = partial(next_event, test_share=test_share)
    recipe = {"split": "next_event", "test_share": test_share}
    return Split(*parts, protocol, again, data, in_order=True, by_prefix=True, recipe=recipe)


def last_basket(data: Interactions, count: int = 1) -> Split:
    """The last `count` baskets of each user, but never more than half of theirs."""
    return _last(data, count, "last_basket", "basket")


def leave_last(data: Interactions) -> Split:
    return _last(data, 1, "leave_last", "event")


def start_of_last(time: Doubles, share: float) -> float:
    """Events at one time stay on one side, and more than a few strays always train."""
    start = np.quantile(time, 1 - share, method="higher")
    if np.mean(time < start) >= min(MAX_STRAY_SHARE, (1 - share) / 2):
        return float(start)
    return float(time.min(where=time > start, initial=time.max()))


def _parts(data: Interactions, events: Mask, dislikes: Mask) -> tuple[Interactions, Interactions]:
    """What is not marked, and what is."""
    return data.select(~events, ~dislikes), data.select(events, dislikes)


def _last(data: Interactions, count: int, name: str, noun: str) -> Split:
    baskets = Baskets(data)
    first_held = baskets.per_user - np.minimum(count, baskets.per_user // 2)
    return Split(
        *_parts(data, *baskets.spread(baskets.place >= first_held[baskets.user])),
        f"each user's last {noun if count == 1 else f'{count} {noun}s'}",
        partial(_last_again, count=count, name=name, noun=noun),
        data,
        in_order=True,
        recipe={"split": name},
    )


def _last_again(train: Interactions, count: int, name: str, noun: str) -> Split:
    """Users of two baskets have one left, which leaves only its items to validate on."""
    return _last(train, count, name, noun) if has_returning_users(train) else holdout(train)


def _with_newcomers_shown(split: Split) -> Split:
    """Users with no event in training show the first half of their baskets."""
    train, test = split.train, split.test
    is_new = np.append(np.bincount(train.events.user, minlength=len(train.users)), 0) == 0
    baskets = Baskets(test)
    n_shown = (baskets.per_user // 2 * is_new[train.users.locate(test.users)])[baskets.user]
    if not n_shown.any():
        return split
    rest, shown = _parts(test, *baskets.spread((n_shown > 0) & (baskets.place < n_shown)))
    return replace(split, revealed=shown, unrevealed=rest)


def _start_of_visit(data: Interactions, time: Doubles, cut: float) -> float:
    """The last moment up to `cut` at which no visit is under way, if that is near enough."""
    first, last = bounds(data.events.user, time, len(data.users))
    order = np.argsort(first)
    first, ended = first[order], np.maximum.accumulate(last[order])
    clear = first[1:][(ended[:-1] < first[1:]) & (first[1:] <= cut)]
    if len(clear) and (time >= clear[-1]).sum() <= MAX_GROWTH * (time >= cut).sum():
        return float(clear[-1])
    return cut


def _latest_visits(data: Interactions, share: float) -> Mask:
    """Marks the last users, who have that share of the events."""
    events, n_users = data.events, len(data.users)
    keys = [natural_ranks(data.users.values).astype(np.float64)]
    if not data.has_order:
        keys.append(bounds(events.user, np.arange(len(events)), n_users)[0])
    elif events.step is not None:
        first = bounds(events.user, events.step, n_users)[0]
        if len(np.unique(first)) > n_users / 2:  # steps that start anew in each visit tell nothing
            keys.append(first)
    latest_first = np.lexsort(keys)[::-1]
    sizes = np.bincount(events.user, minlength=n_users)[latest_first]
    held = np.zeros(n_users, bool)
    held[latest_first[:-1]] = (np.cumsum(sizes) - sizes < share * len(events))[:-1]
    return held
