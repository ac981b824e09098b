"""Regressing each item on the others of its group, from one small and exact Gram matrix a group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Doubles, Floats, Indices, Longs
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool, kernel
from recsmith.kernels.keys import index_of, keep_best, pack
from recsmith.kernels.neighbourhoods import Groups
from recsmith.kernels.products import lower_gram
from recsmith.runtime.memory import require_memory
from recsmith.runtime.threads import blas_threads

# Items with more users than this have their products with each other counted once, in advance.
HEAD_USERS, MAX_HEAD_ITEMS = 200, 4096

#: The number of weights of each target, and their items and values.
Tables = tuple[Longs, Indices, Floats]
#: (lower triangle of the Gram matrix, its items, how many of the last are targets)
#: -> a row of weights for each target.
Solve = Callable[[Doubles, Indices, int], Array]


class Source(NamedTuple):
    """X, arranged so that the Gram matrix of a few items costs no more than their events."""

    by_item: CSR
    head_rows: CSR  # each user's head items, by head number
    head_gram: Doubles
    head_number: Indices  # of each item, or -1


def regress(x: CSR, groups: Groups, solve: Solve, kept: int, pool: Pool) -> CSR:
    """W with rows for input items. Each target keeps its `kept` most telling weights."""
    kept = min(kept, x.width)
    size = 20.0 * (x.width * kept + pool.threads * float(groups.members.lengths.max()) ** 2)
    require_memory(size, f"Keeping {kept:,} weights an item", "lower neighbours")
    lengths, indices, values = _tables(x.width, kept)

    def keep(start: int, solved: tuple[Indices, Tables]) -> None:
        rows, parts = solved
        lengths[rows], indices[rows], values[rows] = parts

    job = Job(
        _source(x, pool),
        groups,
        solve,
        np.sqrt(x.column_sums(2)).astype(np.float32),
        x.n_rows,
        kept,
    )
    with blas_threads(1):
        pool.spread(_solve_groups, job, len(groups.targets), max(8, x.n_rows // 10_000), keep)
    return CSR.from_padded(lengths, indices, values, x.width).transposed()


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
        gram = np.zeros((len(items), len(items)))
        _count_local_gram(job.source, items, numbers, gram)
        weights = job.solve(gram, items, count)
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


def _source(x: CSR, pool: Pool) -> Source:
    by_item = x.transposed()
    counts = by_item.lengths
    largest = np.argsort(-counts, kind="stable")[:MAX_HEAD_ITEMS]
    head = np.sort(largest[counts[largest] > HEAD_USERS])
    number = np.full(x.width, -1, np.int32)
    number[head] = np.arange(len(head))
    head_rows = by_item.take(head).transposed()
    return Source(by_item, head_rows, lower_gram(head_rows, pool, np.float64), number)


@kernel
def _count_local_gram(source: Source, items: Indices, numbers: Indices, gram: Doubles) -> None:
    """Into the lower triangle. `numbers` is scratch space of -1 for each user, and is left so."""
    by_item, heads = source.by_item, source.head_number
    users, starts = _users_of_tail(source, items, numbers)
    ends, places, weights = _head_histories(source, items, users, starts)
    # Each event of the other items joins its user's history, and pairs with all that is there.
    for place, item in enumerate(items):
        if heads[item] >= 0:
            continue
        row = gram[place]
        for entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
            user, weight = numbers[by_item.indices[entry]], np.float64(by_item.values[entry])
            places[ends[user]], weights[ends[user]] = place, weight
            ends[user] += 1
            for at in range(np.uint64(starts[user]), np.uint64(ends[user])):
                row[np.uint32(places[at])] += weight * weights[at]
    for place, item in enumerate(items):
        if heads[item] < 0:
            continue
        for other in range(place + 1):
            one, second = heads[item], heads[items[other]]
            gram[place, other] = (
                gram[other, place]
                if second < 0
                else source.head_gram[max(one, second), min(one, second)]
            )
    for user in users:
        numbers[user] = -1


@kernel
def _users_of_tail(source: Source, items: Indices, numbers: Indices) -> tuple[Indices, Longs]:
    """Those who have any of `items` outside the head, which it numbers in `numbers`, and where
    each one's history among `items` starts, if all lie end to end.
    """
    by_item, head_rows, events = source.by_item, source.head_rows, 0
    for item in items:
        if source.head_number[item] < 0:
            events += by_item.indptr[item + 1] - by_item.indptr[item]
    users, starts, count = np.empty(events, np.int32), np.zeros(events + 1, np.int64), 0
    for item in items:
        if source.head_number[item] >= 0:
            continue
        for user in by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]:
            if numbers[user] < 0:
                numbers[user], users[count] = count, user
                count += 1
                starts[count] = head_rows.indptr[user + 1] - head_rows.indptr[user]
            starts[numbers[user] + 1] += 1
    for number in range(count):
        starts[number + 1] += starts[number]
    return users[:count], starts[: count + 1]


@kernel
def _head_histories(
    source: Source, items: Indices, users: Indices, starts: Longs
) -> tuple[Longs, Indices, Floats]:
    """Where each history ends so far, and the places and weights of its head items."""
    head_rows, ends = source.head_rows, np.empty(len(users), np.int64)
    place_after = np.zeros(head_rows.width + 1, np.int32)  # by head number; 0 if it is not here
    for place, item in enumerate(items):
        place_after[source.head_number[item]] = place + 1
    places, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for number, user in enumerate(users):
        end = np.uint64(starts[number])
        for at in range(np.uint64(head_rows.indptr[user]), np.uint64(head_rows.indptr[user + 1])):
            place = place_after[np.uint32(head_rows.indices[at])] - 1
            places[end], weights[end] = place, head_rows.values[at]
            end += np.uint64(place >= 0)
        ends[number] = end
    return ends, places, weights


@kernel
def _keep(
    weights: Floats, items: Indices, norms: Floats, lengths: Longs, indices: Indices, values: Floats
) -> None:
    """A weight tells as much as its size times the norm of its input."""
    keys = np.empty(len(items) + 1, np.int64)
    for at in range(len(weights)):
        row, target = weights[at], items[len(items) - len(weights) + at]
        size = int(np.int64(0))
        for place in range(len(items)):
            keys[size] = pack(abs(row[place]) * norms[items[place]], place)
            size += row[place] != 0 and items[place] != target
        lengths[at] = keep_best(keys, size, indices.shape[1])
        for rank in range(lengths[at]):
            place = index_of(keys[rank])
            indices[at, rank], values[at, rank] = items[place], row[place]
