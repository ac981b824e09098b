"""Regressing each item on the others of its group, from one small and exact Gram matrix a group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs
from recsmith.kernels.jit import kernel
from recsmith.kernels.keys import index_of, keep_best, pack
from recsmith.kernels.neighbourhoods import Groups
from recsmith.kernels.products import lower_gram
from recsmith.kernels.rows import Rows
from recsmith.runtime.cluster import spread
from recsmith.runtime.memory import require_memory
from recsmith.runtime.threads import blas_threads, thread_count

# Items with more users than this have their products with each other counted once, in advance.
HEAD_USERS, MOST_HEAD_ITEMS = 200, 4096

#: The number of weights of each target, and their items and values.
Tables = tuple[Longs, Indices, Floats]
#: (lower triangle of the Gram matrix, its items, how many of the last are targets)
#: -> a row of weights for each target.
Solve = Callable[[Doubles, Indices, int], Array]


class Source(NamedTuple):
    """X, arranged so that the Gram matrix of a few items costs no more than their events."""

    by_item: Rows
    head_rows: Rows  # each user's head items, by head number
    head_gram: Doubles
    head_number: Indices  # of each item, or -1


def regress(x: Rows, groups: Groups, solve: Solve, kept: int) -> Rows:
    """W with rows for input items. Each target keeps its `kept` most telling weights."""
    kept = min(kept, x.width)
    size = 20.0 * (x.width * kept + thread_count() * float(groups.members.lengths.max()) ** 2)
    require_memory(size, f"Keeping {kept:,} weights an item", "lower neighbours")
    lengths, indices, values = _tables(x.width, kept)

    def keep(start: int, solved: tuple[Indices, Tables]) -> None:
        rows, parts = solved
        lengths[rows], indices[rows], values[rows] = parts

    job = Job(
        _source(x), groups, solve, np.sqrt(x.column_sums(2)).astype(np.float32), x.height, kept
    )
    with blas_threads(1):
        spread(_solve_groups, job, len(groups.targets), max(8, x.height // 10_000), keep)
    return Rows.from_padded(lengths, indices, values, x.width).transposed()


class Job(NamedTuple):
    source: Source
    groups: Groups
    solve: Solve
    norms: Floats
    users: int
    kept: int


def _solve_groups(job: Job, start: int, stop: int) -> tuple[Indices, Tables]:
    """The targets of a range of groups, and their weights."""
    (members, counts), numbers = job.groups, np.full(job.users, -1, np.int32)
    targets = np.empty(counts[start:stop].sum(), np.int32)
    (lengths, indices, values), done = _tables(len(targets), job.kept), 0
    for group in range(start, stop):
        items = members.indices[members.indptr[group] : members.indptr[group + 1]]
        count = int(counts[group])
        weights = job.solve(_local_gram(job.source, items, numbers), items, count)
        rows, done = slice(done, done + count), done + count
        targets[rows] = items[len(items) - count :]
        _keep(
            np.ascontiguousarray(weights, np.float32),
            items,
            job.norms,
            lengths[rows],
            indices[rows],
            values[rows],
        )
    return targets, (lengths, indices, values)


def _tables(items: int, kept: int) -> Tables:
    shape = items, kept
    return np.zeros(items, np.int64), np.empty(shape, np.int32), np.empty(shape, np.float32)


def _source(x: Rows) -> Source:
    by_item = x.transposed()
    counts = by_item.lengths
    largest = np.argsort(-counts, kind="stable")[:MOST_HEAD_ITEMS]
    head = np.sort(largest[counts[largest] > HEAD_USERS])
    number = np.full(x.width, -1, np.int32)
    number[head] = np.arange(len(head))
    head_rows = by_item.take(head).transposed()
    return Source(by_item, head_rows, lower_gram(head_rows, np.float64), number)


@kernel
def _local_gram(source: Source, items: Indices, numbers: Indices) -> Doubles:
    """The lower triangle. `numbers` is scratch space of -1 for each user, and is left so."""
    by_item, size = source.by_item, len(items)
    heads = source.head_number[items]
    users, starts, ends, places, weights = _histories(source, items, heads, numbers)
    gram = np.zeros((size, size))
    # Each event of the other items joins its user's history, and pairs with all that is there.
    for place in np.flatnonzero(heads < 0):
        row = gram[place]
        for entry in range(by_item.indptr[items[place]], by_item.indptr[items[place] + 1]):
            user, weight = numbers[by_item.indices[entry]], np.float64(by_item.values[entry])
            places[ends[user]], weights[ends[user]] = place, weight
            ends[user] += 1
            for at in range(np.uint64(starts[user]), np.uint64(ends[user])):
                row[places[at]] += weight * weights[at]
    for place in np.flatnonzero(heads >= 0):
        head = heads[place]
        for other, second in enumerate(heads[: place + 1]):
            gram[place, other] = (
                gram[other, place]
                if second < 0
                else source.head_gram[max(head, second), min(head, second)]
            )
    numbers[users] = -1
    return gram


@kernel
def _histories(
    source: Source, items: Indices, heads: Indices, numbers: Indices
) -> tuple[Indices, Longs, Longs, Array, Floats]:
    """The users of the items outside the head, numbered in `numbers`. Each has a stretch of
    `places` and `weights` that holds their head items among `items`, and room for the rest.
    """
    by_item, head_rows, tail = source.by_item, source.head_rows, items[heads < 0]
    most = min(len(numbers), (by_item.indptr[tail + 1] - by_item.indptr[tail]).sum())
    users, room, count = np.empty(most, np.int32), np.zeros(most, np.int64), 0
    for item in tail:
        for user in by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]:
            if numbers[user] < 0:
                numbers[user], users[count] = count, user
                room[count] = head_rows.indptr[user + 1] - head_rows.indptr[user]
                count += 1
            room[numbers[user]] += 1
    place_of_head = np.full(head_rows.width + 1, -1, np.int32)
    place_of_head[heads] = np.arange(len(items))
    places, weights = np.empty(room.sum(), np.uint32), np.empty(room.sum(), np.float32)
    starts = np.cumsum(room) - room
    ends = starts.copy()
    for number, user in enumerate(users[:count]):
        end = np.uint64(ends[number])
        for at in range(np.uint64(head_rows.indptr[user]), np.uint64(head_rows.indptr[user + 1])):
            place = place_of_head[np.uint32(head_rows.indices[at])]
            places[end], weights[end] = place, head_rows.values[at]
            end += np.uint64(place >= 0)
        ends[number] = end
    return users[:count], starts, ends, places, weights


@kernel
def _keep(
    weights: Floats, items: Indices, norms: Floats, lengths: Longs, indices: Indices, values: Floats
) -> None:
    """A weight tells as much as its size times the norm of its input."""
    keys = np.empty(len(items) + 1, np.int64)
    for at in range(len(weights)):
        row, target, size = weights[at], items[len(items) - len(weights) + at], 0
        for place in range(len(items)):
            keys[size] = pack(abs(row[place]) * norms[items[place]], place)
            size += row[place] != 0 and items[place] != target
        lengths[at] = keep_best(keys, size, indices.shape[1])
        for rank in range(lengths[at]):
            place = index_of(keys[rank])
            indices[at, rank], values[at, rank] = items[place], row[place]
