"""Numbering the baskets, and whether columns with a usual name for them really tell them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Doubles, Indices, Mask, bounds
from recsmith.data.baskets import MIN_RETURNING_SHARE, natural_ranks
from recsmith.data.history import Events
from recsmith.data.timeline import DAY
from recsmith.io.cells import Coded

MIN_NAMED_SHARE = 0.5
# An ID for each row is still that where an export has a few rows twice.
MAX_DISTINCT_SHARE = 0.98
# A cart may stay open for days, and up to this share of the rows may be in slower ones.
MAX_BASKET_SECONDS, MAX_SLOW_SHARE = 7 * DAY, 0.1


def numbered(coded: Coded, events: Events, keep: Mask, has_order: bool) -> tuple[Indices, pa.Array]:
    """Each row's basket, numbered in the order of the IDs, and the ID of each basket.

    Two users' order number 1 are two baskets. A row with no ID is one of its own, and comes
    before the others; such rows go by what they hold, and not by where they stand.
    """
    value, texts = coded.codes, coded.values.cast(pa.large_string())
    if has_order or not _are_hashes(texts):
        ranks = natural_ranks(coded.values)
    else:  # hashes say nothing of the order, while the rows may
        ranks = np.zeros(len(texts), np.int32)
        in_order = pd.unique(value[value >= 0])
        ranks[in_order] = np.arange(1, len(in_order) + 1)
    rank, owner = np.append(ranks, np.int32(0))[value], np.empty(len(texts) + 1, np.int32)
    rows = slice(None) if keep.all() else keep
    owner[rank[rows]] = events.user[rows]
    if rank[rows].all() and np.array_equal(owner[rank[rows]], events.user[rows]):
        is_used = np.bincount(rank[rows], minlength=len(owner)) > 0  # each ID has one user
        basket = (np.cumsum(is_used, dtype=np.int32) - np.int32(1)).clip(0)[rank]
    else:
        keys, blank = (rank.astype(np.int64) << 32) + events.user, np.flatnonzero(value < 0)
        held = [column[blank] for column in vars(events).values() if column is not None]
        keys[blank[np.lexsort(held)]] = np.arange(-len(blank), 0)
        basket = np.zeros(len(keys), np.int32)  # dropped rows move no number
        basket[rows] = np.unique(keys[rows], return_inverse=True)[1]
    named = np.empty(basket[rows].max(initial=-1) + 1, np.int32)
    named[basket[rows]] = value[rows]
    return basket, texts.take(pa.array(named, mask=named < 0)).fill_null("")


def _are_hashes(ids: pa.Array) -> bool:
    """IDs that are counted differ in their digits, and hashes in their letters too."""
    letters = pc.replace_substring_regex(
        ids[:1000].filter(pc.match_substring_regex(ids[:1000], r"\d")), r"\d", ""
    )
    return bool(len(letters.unique()) > max(len(ids[:1000]) / 2, 1))


def groups_rows(value: Indices) -> bool:
    """Whether it is mostly filled, and neither constant nor an ID of rows. A gap is -1."""
    named = value[value >= 0]
    distinct = np.count_nonzero(np.bincount(named))
    is_filled = len(named) >= MIN_NAMED_SHARE * len(value)
    return bool(is_filled and 1 < distinct <= MAX_DISTINCT_SHARE * len(named))


def objection(ids: pa.Array, value: Indices, events: Events, of_ordered_visits: bool) -> str:
    """Why a column that groups rows is still no basket, if it is not."""
    events, value = events.select(value >= 0), value[value >= 0]
    keys, basket = np.unique(events.user.astype(np.int64) << 32 | value, return_inverse=True)
    is_shared = len(keys) > len(np.unique(value))
    if is_shared and not pc.any(pc.match_substring_regex(ids.cast("string"), r"\d")).as_py():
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
