"""Whether columns that have a usual name for baskets or steps really tell them."""

import numpy as np
import pyarrow.compute as pc

from recsmith.arrays import Doubles, Indices, Mask, bounds
from recsmith.data.baskets import MIN_RETURNING_SHARE
from recsmith.data.history import Events
from recsmith.data.ids import Ids
from recsmith.data.timeline import DAY

MIN_NAMED_SHARE = 0.5
# An ID for each row is still that where an export has a few rows twice.
MAX_DISTINCT_SHARE = 0.98
# A cart may stay open for days, and up to this share of the rows may be in slower ones.
MAX_BASKET_SECONDS, MAX_SLOW_SHARE = 7 * DAY, 0.1


def groups_rows(value: Indices) -> bool:
    """Whether it is mostly filled, and neither constant nor an ID of rows. A gap is -1."""
    named = value[value >= 0]
    distinct = np.count_nonzero(np.bincount(named))
    is_filled = len(named) >= MIN_NAMED_SHARE * len(value)
    return bool(is_filled and 1 < distinct <= MAX_DISTINCT_SHARE * len(named))


def objection(ids: Ids, value: Indices, events: Events, of_ordered_visits: bool) -> str:
    """Why a column that groups rows is still no basket, if it is not."""
    events, value = events.select(value >= 0), value[value >= 0]
    keys, basket = np.unique(events.user.astype(np.int64) << 32 | value, return_inverse=True)
    is_shared = len(keys) > len(np.unique(value))
    if is_shared and not pc.any(pc.match_substring_regex(ids.values.cast("string"), r"\d")).as_py():
        return "it holds words that several users share"
    if events.time is not None:
        first, last = bounds(basket.astype(np.int32), events.time, len(keys))
        if (last - first > MAX_BASKET_SECONDS)[basket].mean() > MAX_SLOW_SHARE:
            return "a user's rows with one value of it are over a week apart"
    per_user = np.bincount(keys >> 32)
    if of_ordered_visits and (per_user[per_user > 0] > 1).mean() <= MIN_RETURNING_SHARE:
        return "it would only hide the order of each visit's events"
    return ""


def numbers_lines(user: Indices, basket: Indices, step: Doubles) -> bool:
    """Whether the steps start anew in most of a user's baskets, and so do not order those."""

    def count_later_baskets(rows: Mask | slice) -> int:
        n_baskets, n_users = (np.count_nonzero(np.bincount(each[rows])) for each in (basket, user))
        return int(n_baskets - n_users)

    restarts = count_later_baskets(step == step.min(initial=np.inf))
    return restarts > count_later_baskets(slice(None)) / 2
