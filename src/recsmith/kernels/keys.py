"""A score and its index packed in one integer that sorts best-last, and selection among those.

Among equal scores the lower index wins. That is the one tie order of the whole library.
"""

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Real
from recsmith.kernels.jit import kernel

NO_KEY = -(2**63)  # an empty place, below every key


@kernel
def pack(score: Real, index: int) -> int:
    bits = np.int64(np.float32(score + np.float32(0)).view(np.int32))  # adding 0 makes -0 into 0
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return int((ordered << 32) | (0x7FFFFFFF - index))


@kernel
def score_of(key: int) -> np.float32:
    ordered = key >> 32
    return np.int32(ordered ^ ((ordered >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel
def index_of(key: int) -> int:
    return 0x7FFFFFFF - (key & 0x7FFFFFFF)


@kernel
def keep_best(keys: Longs, size: int, k: int) -> int:
    """Move the k largest of keys[:size] to the front, the least of them last; returns how many."""
    low, high = int(np.int64(0)), size if size >= k else 0
    while high - low > 1:
        split = _partition(keys, low, high)
        if split == k - 1:
            break
        low, high = (split + 1, high) if split < k - 1 else (low, split)
    return min(size, k)


def unpack_sorted(keys: Longs) -> tuple[Indices, Floats]:
    """Each row of keys as indices and scores, best first. NO_KEY gives the index -1."""
    keys.sort(axis=1)
    indices, scores = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.float32)
    _unpack_reversed(keys, indices, scores)
    return indices, scores


@kernel
def _unpack_reversed(keys: Longs, indices: Indices, scores: Floats) -> None:
    for row in range(len(keys)):
        for rank in range(keys.shape[1]):
            key = keys[row, keys.shape[1] - 1 - rank]
            indices[row, rank] = -1 if key == NO_KEY else index_of(key)
            scores[row, rank] = 0 if key == NO_KEY else score_of(key)


@kernel
def _partition(keys: Longs, low: int, high: int) -> int:
    """Put a pivot in its place in keys[low:high], with the larger keys before it."""
    part = keys[low:high]
    last = len(part) - 1
    a, b, c = last // 4, last // 2, last - last // 4
    if (part[a] > part[b]) != (part[a] > part[c]):
        b = a
    elif (part[c] > part[a]) != (part[c] > part[b]):
        b = c
    pivot, part[b] = part[b], part[last]
    split = np.uint64(0)
    for at in range(last):  # swapping always is cheaper than a branch that cannot be predicted
        key = part[at]
        part[at], part[split] = part[split], key
        split += np.uint64(key > pivot)
    part[last], part[split] = part[split], pivot
    return low + int(np.int64(split))
