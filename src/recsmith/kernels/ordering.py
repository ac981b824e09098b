"""The order of each row's baskets. An empty array stands for a column that the events lack."""

import numpy as np

from recsmith.arrays import Doubles, Indices, Longs
from recsmith.kernels.jit import kernel

# The keys that events are sorted by. One that a caller has just given follows the stored ones.
TIME, IS_GIVEN, STEP, BASKET, N_KEYS = range(5)


@kernel
def count_baskets_back(
    indptr: Longs,
    positions: Indices,
    user: Indices,
    time: Doubles,
    step: Doubles,
    basket: Indices,
    back: Indices,
) -> None:
    """Fill `back` with how many baskets follow each event in its row."""
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    keys, order = np.empty((longest, N_KEYS)), np.empty(longest, np.int32)
    for row in range(len(indptr) - 1):
        first, size = indptr[row], indptr[row + 1] - indptr[row]
        for at in range(size):
            event = positions[first + at]
            is_given = user[event] < 0
            timed = len(time) > 0 and not np.isnan(time[event])
            numbered = len(step) > 0 and not np.isnan(step[event])
            order[at] = at
            keys[at, TIME] = time[event] if timed else np.inf if is_given else -np.inf
            keys[at, IS_GIVEN] = is_given
            keys[at, STEP] = step[event] if numbered else -np.inf
            if len(basket) > 0 and basket[event] >= 0:
                keys[at, BASKET] = basket[event] + 2.0**32 * is_given
            else:  # below 0, so that it meets no basket's number
                keys[at, BASKET] = -1 if timed or numbered else event - 2.0**32
        if len(basket) > 0:
            _share_latest(keys, order[:size])
        _sort(keys, order[:size], int(np.int64(TIME)))
        count = 0
        for at in range(size - 1, -1, -1):
            back[first + order[at]] = count
            count += at > 0 and _precedes(keys, order[at - 1], order[at], int(np.int64(TIME)))


@kernel
def _share_latest(keys: Doubles, order: Indices) -> None:
    """The lines of an invoice may be stamped a minute apart, and are still one basket."""
    _sort(keys, order, int(np.int64(BASKET)))
    start = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and keys[order[stop], BASKET] == keys[order[start], BASKET]:
            continue
        if keys[order[start], BASKET] >= 0:
            for key in (TIME, STEP):
                latest = -np.inf
                for at in order[start:stop]:
                    latest = max(latest, keys[at, key])
                for at in order[start:stop]:
                    keys[at, key] = latest
        start = stop


@kernel
def _sort(keys: Doubles, order: Indices, first_key: int) -> None:
    """Shell sort: most rows are a few events long, and it needs no memory."""
    gap = len(order)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for at in range(gap, len(order)):
            moving, place = order[at], at
            while place >= gap and _precedes(keys, moving, order[place - gap], first_key):
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving


@kernel
def _precedes(keys: Doubles, one: int, other: int, first_key: int) -> bool:
    for key in range(first_key, N_KEYS):
        if keys[one, key] != keys[other, key]:
            return bool(keys[one, key] < keys[other, key])
    return False
