"""Groups of items that go together, for a catalogue too large for its Gram matrix.

Each item needs only its strongest neighbours, and items close to each other have nearly the same
ones. So items are put in groups, and one small, exact Gram matrix serves a whole group
(after Steck 2019, Markov random fields).
"""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Indices, Longs
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool, kernel
from recsmith.kernels.neighbours import Divisor, strongest

# Choosing neighbours may cost this many pairs for each event, on average.
PAIRS_PER_EVENT = 1000
DAMPING = 10

SAMPLED_PLACES = (0.17, 0.5, 0.83)
# An item joins a group only if at most this share of its neighbours is new to the group.
MAX_NEW_SHARE = 0.6


class Groups(NamedTuple):
    """A row of items for each group. The last `targets` of a row are solved there."""

    members: CSR
    targets: Indices


def neighbourhoods(
    x: CSR, neighbours: int, most_items: int, pool: Pool, least_product: float = 0
) -> Groups:
    """Groups of up to `most_items` that hold the strongest `neighbours` of each of their targets.

    An item whose product with a target is not above `least_product` is no neighbour of it.
    """
    light, squares = split_heavy_rows(x), x.column_sums(2)
    damped = np.sqrt(squares + DAMPING * squares.sum() / len(x.values))
    near = strongest(
        light.transposed(), light, neighbours, Divisor.of(np.ones(x.width), damped), pool
    )
    if least_product > 0 and light is x:
        near = near.select(near.values * damped[near.indices] > least_product * (1 - 1e-5))
    seeds = np.argsort(-squares, kind="stable")
    items, bounds = np.empty(len(near.indices) + x.width, np.int32), np.zeros(x.width + 1, np.int64)
    targets, capacity = np.zeros(x.width, np.int32), min(max(most_items, neighbours + 1), x.width)
    count = _group(near, seeds, capacity, items, bounds, targets)
    items = items[: bounds[count]].copy()
    members = CSR(bounds[: count + 1], items, np.ones(len(items), np.float32), x.width)
    return Groups(members, targets[:count])


def share_outside(x: CSR, groups: Groups) -> Floats:
    """For each entry of X, how often it lies outside the groups of its user's other items."""
    members, users = groups.members, x.row_numbers()
    group_of_entry = members.row_numbers()
    is_target = (
        np.arange(len(members.indices)) >= (members.indptr[1:] - groups.targets)[group_of_entry]
    )
    group_of_item = np.empty(x.width, np.int32)
    group_of_item[members.indices[is_target]] = group_of_entry[is_target]
    by_item, outside = members.transposed(), np.zeros(len(users), np.float32)
    for place in SAMPLED_PLACES:
        sampled = x.indices[(x.indptr[:-1] + (place * x.lengths).astype(np.int64))[users]]
        outside += by_item.find(x.indices, group_of_item[sampled]) < 0
    return outside / np.float32(len(SAMPLED_PLACES))


def split_heavy_rows(x: CSR) -> CSR:
    """Cut the longest rows into pieces, until finding neighbours takes time linear in the events.

    One user with 100,000 items would cost 10^10 pairs, and says little about any of them. The
    pieces only choose neighbours; the regressions see whole rows.
    """
    lengths, longest = x.lengths, int(x.lengths.max())
    while (lengths * np.minimum(lengths, longest)).sum() > PAIRS_PER_EVENT * len(x.indices):
        longest = int(0.8 * longest)
    if longest == lengths.max():
        return x
    pieces = -(-lengths // longest)
    first = np.repeat(np.cumsum(pieces) - pieces, pieces)
    starts = np.repeat(x.indptr[:-1], pieces) + (np.arange(len(first)) - first) * longest
    return x._replace(indptr=np.append(starts, len(x.indices)))


@kernel
def _group(
    near: CSR, seeds: Longs, capacity: int, members: Indices, bounds: Longs, targets: Indices
) -> int:
    """Fills in each group's items with its targets last, its bounds and its count of targets.

    Returns the number of groups.
    """
    inside, solved_in = np.zeros(near.width, np.int32), np.zeros(near.width, np.int32)
    queue, groups = np.empty(capacity, np.int32), 0
    for seed in seeds:
        if solved_in[seed]:
            continue
        groups += 1
        queue[0], inside[seed], size, at = seed, groups, 1, 0
        while at < size:
            item = queue[at]
            at += 1
            if solved_in[item]:
                continue
            own, new = near.indices[near.indptr[item] : near.indptr[item + 1]], 0
            for other in own:
                new += inside[other] != groups
            if item != seed and (size + new > capacity or new > MAX_NEW_SHARE * len(own)):
                continue
            solved_in[item] = groups
            targets[groups - 1] += 1
            for other in own:
                if inside[other] != groups:
                    queue[size], inside[other] = other, groups
                    size += 1
        bounds[groups] = bounds[groups - 1] + size
        front, back = bounds[groups - 1], bounds[groups] - targets[groups - 1]
        for item in queue[:size]:
            if solved_in[item] == groups:
                members[back] = item
                back += 1
            else:
                members[front] = item
                front += 1
    return groups
