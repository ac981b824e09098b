"""The loops behind `Rows`."""

from typing import Any

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask
from recsmith.kernels.jit import kernel


@kernel
def bucket(keys: Indices, others: Indices, values: Floats, n: int) -> tuple[Longs, Indices, Floats]:
    """A stable counting sort by key."""
    cursor = np.zeros(n + 2, np.int64)
    for key in keys:
        cursor[key + 2] += 1
    for key in range(n):
        cursor[key + 2] += cursor[key + 1]
    indices, data = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32)
    for entry in range(len(keys)):
        slot = np.uint64(cursor[np.uint32(keys[entry] + 1)])
        cursor[np.uint32(keys[entry] + 1)] += 1
        indices[slot], data[slot] = others[entry], values[entry]
    return cursor[:-1], indices, data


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


@kernel
def interleave(a: Any, b: Any) -> tuple[Longs, Indices, Floats]:
    """Each pair of sorted rows of two `Rows` as one sorted row."""
    size = len(a.indices) + len(b.indices)
    indptr = np.zeros(len(a.indptr), np.int64)
    indices, values = np.empty(size, np.int32), np.empty(size, np.float32)
    i = j = 0
    for row in range(1, len(indptr)):
        indptr[row] = a.indptr[row] + b.indptr[row]
        for at in range(indptr[row - 1], indptr[row]):
            if j == b.indptr[row] or (i < a.indptr[row] and a.indices[i] <= b.indices[j]):
                indices[at], values[at] = a.indices[i], a.values[i]
                i += 1
            else:
                indices[at], values[at] = b.indices[j], b.values[j]
                j += 1
    return indptr, indices, values


@kernel
def select(
    indptr: Longs, indices: Indices, values: Floats, keep: Mask
) -> tuple[Longs, Indices, Floats]:
    room = 1  # every entry is written, and only a kept one moves on
    for kept in keep:
        room += kept
    starts, size = np.zeros(len(indptr), np.int64), np.uint64(0)
    columns, data = np.empty(room, np.int32), np.empty(room, np.float32)
    for row in range(1, len(indptr)):
        for at in range(np.uint64(indptr[row - 1]), np.uint64(indptr[row])):
            columns[size], data[size] = indices[at], values[at]
            size += np.uint64(keep[at])
        starts[row] = size
    return starts, columns[:-1], data[:-1]


@kernel
def take(
    indptr: Longs, indices: Indices, values: Floats, rows: Indices
) -> tuple[Longs, Indices, Floats]:
    starts = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        starts[at + 1] = starts[at] + (indptr[row + 1] - indptr[row] if row >= 0 else 0)
    columns, data = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for at, row in enumerate(rows):
        for offset in range(starts[at + 1] - starts[at]):
            source, target = np.uint64(indptr[row] + offset), np.uint64(starts[at] + offset)
            columns[target], data[target] = indices[source], values[source]
    return starts, columns, data


@kernel
def find(indptr: Longs, indices: Indices, rows: Indices, columns: Indices) -> Longs:
    found = np.empty(len(rows), np.int64)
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
    return found


@kernel
def close_gaps(lengths: Longs, k: int, indices: Indices, values: Floats) -> int:
    size = 0
    for row in range(len(lengths)):
        for offset in range(lengths[row]):
            source, target = np.uint64(row * k + offset), np.uint64(size + offset)
            indices[target], values[target] = indices[source], values[source]
        size += lengths[row]
    return size
