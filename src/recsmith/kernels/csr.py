"""The loops behind `Rows`."""

from typing import Any

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask
from recsmith.kernels.jit import kernel

Parts = tuple[Longs, Indices, Floats]


def _entries(size: int) -> tuple[Indices, Floats]:
    return np.empty(size, np.int32), np.empty(size, np.float32)


def bucket(keys: Indices, others: Indices, values: Floats, n: int) -> Parts:
    """A stable counting sort by key."""
    cursor, entries = np.zeros(n + 2, np.int64), _entries(len(keys))
    _bucket(keys, others, values, cursor, *entries)
    return cursor[:-1], *entries


@kernel
def _bucket(
    keys: Indices, others: Indices, values: Floats, cursor: Longs, indices: Indices, data: Floats
) -> None:
    for key in keys:
        cursor[key + 2] += 1
    for at in range(2, len(cursor)):
        cursor[at] += cursor[at - 1]
    for entry in range(len(keys)):
        slot = np.uint64(cursor[np.uint32(keys[entry] + 1)])
        cursor[np.uint32(keys[entry] + 1)] += 1
        indices[slot], data[slot] = others[entry], values[entry]


@kernel
def merge_repeats(indptr: Longs, indices: Indices, values: Floats, add: bool) -> int:
    size = start = 0
    for row in range(len(indptr) - 1):
        for entry in range(start, indptr[row + 1]):
            if entry > start and indices[entry] == indices[size - 1]:
                earlier = values[size - 1]
                values[size - 1] = earlier + values[entry] if add else max(earlier, values[entry])
            else:
                indices[size], values[size] = indices[entry], values[entry]
                size += 1
        start, indptr[row + 1] = indptr[row + 1], size
    return size


def interleave(a: Any, b: Any) -> Parts:
    """Each pair of sorted rows of two `Rows` as one sorted row."""
    parts = a.indptr + b.indptr, *_entries(len(a.indices) + len(b.indices))
    _interleave(a, b, *parts)
    return parts


@kernel
def _interleave(a: Any, b: Any, indptr: Longs, indices: Indices, values: Floats) -> None:
    i = j = 0
    for row in range(1, len(indptr)):
        for at in range(indptr[row - 1], indptr[row]):
            if j == b.indptr[row] or (i < a.indptr[row] and a.indices[i] <= b.indices[j]):
                indices[at], values[at] = a.indices[i], a.values[i]
                i += 1
            else:
                indices[at], values[at] = b.indices[j], b.values[j]
                j += 1


def select(rows: Any, keep: Mask) -> Parts:
    starts = np.zeros(len(rows.indptr), np.int64)
    columns, data = _entries(int(np.count_nonzero(keep)) + 1)
    _select(rows.indptr, rows.indices, rows.values, keep, starts, columns, data)
    return starts, columns[:-1], data[:-1]


@kernel
def _select(
    indptr: Longs,
    indices: Indices,
    values: Floats,
    keep: Mask,
    starts: Longs,
    columns: Indices,
    data: Floats,
) -> None:
    size = np.uint64(0)  # every entry is written, and only a kept one moves on
    for row in range(1, len(indptr)):
        for at in range(np.uint64(indptr[row - 1]), np.uint64(indptr[row])):
            columns[size], data[size] = indices[at], values[at]
            size += np.uint64(keep[at])
        starts[row] = size


def take(source: Any, rows: Indices) -> Parts:
    starts = np.zeros(len(rows) + 1, np.int64)
    parts = starts, *_entries(_add_up_lengths(source.indptr, rows, starts))
    _take(source.indptr, source.indices, source.values, rows, *parts)
    return parts


@kernel
def _add_up_lengths(indptr: Longs, rows: Indices, starts: Longs) -> int:
    for at, row in enumerate(rows):
        starts[at + 1] = starts[at] + (indptr[row + 1] - indptr[row] if row >= 0 else 0)
    return int(starts[-1])


@kernel
def _take(
    indptr: Longs,
    indices: Indices,
    values: Floats,
    rows: Indices,
    starts: Longs,
    columns: Indices,
    data: Floats,
) -> None:
    for at, row in enumerate(rows):
        for offset in range(starts[at + 1] - starts[at]):
            source, target = np.uint64(indptr[row] + offset), np.uint64(starts[at] + offset)
            columns[target], data[target] = indices[source], values[source]


@kernel
def find(indptr: Longs, indices: Indices, rows: Indices, columns: Indices, found: Longs) -> None:
    for at, row in enumerate(rows):
        found[at] = -1
        if row < 0 or indptr[row] == indptr[row + 1]:
            continue
        low, size = indptr[row], indptr[row + 1] - indptr[row]
        while size > 1:
            low += (indices[low + size // 2] <= columns[at]) * (size // 2)
            size -= size // 2
        if indices[low] == columns[at]:
            found[at] = low


@kernel
def close_gaps(lengths: Longs, k: int, indices: Indices, values: Floats) -> int:
    size = 0
    for row in range(len(lengths)):
        for offset in range(lengths[row]):
            source, target = np.uint64(row * k + offset), np.uint64(size + offset)
            indices[target], values[target] = indices[source], values[source]
        size += lengths[row]
    return size
