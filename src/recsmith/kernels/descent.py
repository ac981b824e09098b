"""SLIM's regressions, by coordinate descent on the Gram matrix.

For target j: minimise 1/2 w'Gw - G_j'w + l1 sum(w) + l2/2 |w|^2 with w >= 0 and w_j = 0. Most
weights stay at zero, so descent runs on a small working set whose Gram matrix stays in cache, and
the set grows until no other item would move.
"""

import numpy as np

from recsmith.arrays import Floats, Indices, Real
from recsmith.kernels.jit import simd_kernel
from recsmith.kernels.keys import index_of, keep_best, pack

# Descent stops when no step changes the fit by more than this share of the target's norm.
TOLERANCE, ROUGH_TOLERANCE = 1e-4, 3e-3
FIRST_SET = 48
FEW = 4  # times the set; so many join at once, since each round reads whole rows of G
MAX_SWEEPS = 1000


@simd_kernel
def descend(gram: Floats, first: int, l1: float, l2: float, weights: Floats) -> None:
    """Row r of `weights` is the start, and then the solution, for target `first + r`."""
    n = len(gram)
    slope = np.empty(n, np.float32)
    keys = np.empty(n + 1, np.int64)
    active = np.empty(n + 1, np.int32)
    curvature = np.empty(n, np.float32)
    for item in range(n):
        curvature[item] = gram[item, item] + l2
    for row in range(len(weights)):
        target, w = first + row, weights[row]
        scale, tolerance = np.float32(gram[target, target]), ROUGH_TOLERANCE
        precise = False
        for _ in range(MAX_SWEEPS):
            size = _slopes(gram, target, w, l1, slope, active)
            slope[target], waiting = 0, int(np.int64(0))
            for item in range(n):
                if slope[item] > 0 and w[item] == 0:
                    gain = slope[item] * slope[item] / curvature[item]
                    keys[waiting] = pack(gain, item)
                    waiting += gain > TOLERANCE**2 * scale
            if waiting == 0 and (precise or size == 0):
                break
            joining = keep_best(
                keys, waiting, waiting if waiting <= FEW * size else max(FIRST_SET, size)
            )
            for at in range(joining):
                active[size + at] = index_of(keys[at])
            precise = precise or joining == waiting
            tolerance = TOLERANCE if precise else ROUGH_TOLERANCE
            _descend_within(gram, active[: size + joining], slope, l2, tolerance**2 * scale, w)


@simd_kernel
def _slopes(gram: Floats, target: int, w: Floats, l1: float, slope: Floats, active: Indices) -> int:
    """slope = G_j - Gw - l1. Lists the items with a weight, and returns their number."""
    size, n = 0, len(w)
    for item in range(n):
        active[size] = item
        size += w[item] != 0
    for item in range(n):
        slope[item] = gram[target, item] - np.float32(l1)
    for at in range(0, size, 4):
        a = active[at]
        b = active[min(at + 1, size - 1)]
        c = active[min(at + 2, size - 1)]
        d = active[min(at + 3, size - 1)]
        p, q = w[a], w[b] * np.float32(at + 1 < size)
        r, s = w[c] * np.float32(at + 2 < size), w[d] * np.float32(at + 3 < size)
        for item in range(n):
            slope[item] -= (
                p * gram[a, item] + q * gram[b, item] + r * gram[c, item] + s * gram[d, item]
            )
    return size


@simd_kernel
def _descend_within(
    gram: Floats, items: Indices, slope: Floats, l2: float, enough: Real, w: Floats
) -> None:
    size = len(items)
    padded = (size + 31) // 32 * 32  # so that the inner loop has no scalar remainder
    local, pull = np.zeros((size, padded), np.float32), np.zeros(padded, np.float32)
    own, inverse = np.empty(size, np.float32), np.empty(size, np.float32)
    loaded = np.zeros(size, np.bool_)
    for at, item in enumerate(items):
        own[at], inverse[at] = w[item], 1 / (gram[item, item] + l2)
        pull[at] = slope[item] - l2 * w[item]
    for _ in range(MAX_SWEEPS):
        largest = np.float32(0)
        for at in range(size):
            step = max(pull[at] * inverse[at], -own[at])
            change = step * step / inverse[at]
            if change <= enough / 16 and (step != -own[at] or step == 0):
                continue
            if not loaded[at]:  # many of the set never move
                for other in range(size):
                    local[at, other] = gram[items[at], np.uint32(items[other])]
                local[at, at] += l2
                loaded[at] = True
            own[at] += step
            largest = max(largest, change)
            for other in range(padded):
                pull[other] -= step * local[at, other]
        if largest <= enough:
            break
    for at, item in enumerate(items):
        w[item] = own[at]
