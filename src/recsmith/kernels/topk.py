"""The best k of each row of scores, as packed keys (see `keys`), under the filters of a request.

`blocked` has a row of forbidden columns for each row. `allowed` marks the columns open to all
rows, and is empty when all are. The kernels return False on a score that is NaN or infinite.
"""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import kernel
from recsmith.kernels.keys import NO_KEY, keep_best, pack, score_of
from recsmith.kernels.products import scatter_row

CHUNK = 32


class Scales(NamedTuple):
    """A factor for each column: one for its scores above 0, and one for those below."""

    positive: Floats
    negative: Floats

    def take(self, columns: slice | Indices) -> "Scales":
        return Scales(self.positive[columns], self.negative[columns])


@kernel
def rescale(scores: Floats, scales: Scales) -> None:
    for row in range(len(scores)):
        _rescale_line(scores[row], scales)


@kernel
def _rescale_line(line: Floats, scales: Scales) -> None:
    positive, negative = scales
    for column in range(len(positive)):
        above, below = positive[column], negative[column]
        line[column] *= above if line[column] > 0 else below


@kernel
def top_of_dense(scores: Floats, first: int, blocked: CSR, allowed: Mask, best: Longs) -> bool:
    """Merge scores for the columns from `first` on into `best`. Overwrites `scores`.

    A wide matrix is passed in tiles from left to right, each while it is still in cache.
    """
    k, width = best.shape[1], scores.shape[1]
    keys = np.empty(2 * k + 2 * CHUNK, np.int64)
    for row in range(len(scores)):
        line = scores[row]
        for entry in range(blocked.indptr[row], blocked.indptr[row + 1]):
            if first <= blocked.indices[entry] < first + width:
                line[blocked.indices[entry] - first] = -np.inf
        if not _scan(line, first, allowed, best[row], keys):
            return False
    return True


@kernel
def top_of_product(
    rows: CSR,
    table: CSR,
    plus: CSR,
    scale: Scales,
    blocked: CSR,
    allowed: Mask,
    sums: Floats,
    best: Longs,
) -> bool:
    """The best of (rows @ table + plus) * scale, in time proportional to the entries it touches.

    `plus` and `scale` may be empty. `sums` is scratch space of zeros, as wide as the table, and is
    left so.
    """
    k, width = best.shape[1], table.width
    keys, touched = np.empty(2 * k + 2 * CHUNK, np.int64), np.empty(2 * width + 1, np.int32)
    for row in range(len(best)):
        closed = blocked.indices[blocked.indptr[row] : blocked.indptr[row + 1]]
        for column in closed:
            sums[column] = -np.inf
        count = add_entries(plus, row, sums, touched, accumulate(rows, row, table, sums, touched))
        if count < 0:
            _rescale_line(sums, scale)
            finite = _scan(sums, int(np.int64(0)), allowed, best[row], keys)
            for column in range(width):
                sums[column] = 0
        else:
            finite = _collect(sums, touched[:count], scale, allowed, best[row], keys)
            for column in closed:
                sums[column] = 0
        if not finite:
            return False
    return True


@kernel
def top_of_listed(listed: CSR, best: Longs) -> bool:
    """The best of each row's entries."""
    for row in range(len(best)):
        own = slice(listed.indptr[row], listed.indptr[row + 1])
        if not top_of_few(listed.values[own], listed.indices[own], best[row]):
            return False
    return True


@kernel
def top_of_few(scores: Floats, columns: Indices, best: Longs) -> bool:
    """The best of one row, which has a score for each of `columns`."""
    keys = np.empty(len(columns), np.int64)
    for at, column in enumerate(columns):
        if not np.isfinite(scores[at]):
            return False
        keys[at] = pack(scores[at], column)
    _store(keys, len(columns), best)
    return True


@kernel
def accumulate(rows: CSR, row: int, table: CSR, sums: Floats, touched: Indices) -> int:
    """sums += rows[row] @ table. Lists the columns that left zero and returns their number,
    or -1 where scanning all of `sums` is cheaper. One that returned to zero may be listed twice.
    """
    work = 0
    for source in rows.indices[rows.indptr[row] : rows.indptr[row + 1]]:
        work += table.indptr[source + 1] - table.indptr[source]
    if work > table.width // 4:
        scatter_row(rows, row, table, sums)
        return -1
    count = np.uint64(0)
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        source, weight = rows.indices[entry], rows.values[entry]
        for at in range(np.uint64(table.indptr[source]), np.uint64(table.indptr[source + 1])):
            column = np.uint32(table.indices[at])
            before = sums[column]
            touched[count] = column
            count += np.uint64(before == 0)
            sums[column] = before + weight * table.values[at]
    return int(np.int64(count))


@kernel
def add_entries(plus: CSR, row: int, sums: Floats, touched: Indices, count: int) -> int:
    """sums += plus[row], if `plus` has rows. Goes on from `accumulate`, and returns the same."""
    if plus.width:
        for entry in range(plus.indptr[row], plus.indptr[row + 1]):
            column = plus.indices[entry]
            if count >= 0 and sums[column] == 0:  # any other is listed already, or is blocked
                touched[count] = column
                count += 1
            sums[column] += plus.values[entry]
    return count


@kernel
def _scan(line: Floats, first: int, allowed: Mask, best: Longs, keys: Longs) -> bool:
    k, size = len(best), int(np.int64(0))
    for key in best:
        keys[size] = key
        size += key != NO_KEY
    bar = score_of(best[-1]) if size == k else np.float32(-np.inf)
    for start in range(0, len(line), CHUNK):
        base, stop = np.uint64(start), min(start + CHUNK, len(line))
        if stop - start == CHUNK:
            below = True
            for offset in range(CHUNK):  # vectorises, and most chunks end here
                below &= line[base + np.uint64(offset)] <= bar
            if below:
                continue
        for at in range(base, np.uint64(stop)):
            if not line[at] <= bar:
                column = first + int(np.int64(at))
                if not line[at] < np.inf:
                    return False
                keys[size] = pack(line[at], column)
                size += len(allowed) == 0 or allowed[column]
        if size >= 2 * k:
            size = keep_best(keys, size, k)
            bar = score_of(keys[k - 1])
    _store(keys, size, best)
    return True


@kernel
def _collect(
    sums: Floats, touched: Indices, scale: Scales, allowed: Mask, best: Longs, keys: Longs
) -> bool:
    k, size, everything = len(best), int(np.int64(0)), len(allowed) == 0
    positive, negative = scale
    for column in range(len(sums)):  # untouched columns score zero, and the first k of them count
        if size == k:
            break
        if sums[column] == 0 and (everything or allowed[column]):
            keys[size] = pack(np.float32(0), column)
            size += 1
    bar = np.float32(0) if size == k else np.float32(-np.inf)
    for at in range(len(touched)):
        place = np.uint32(touched[at])
        total = sums[place]
        sums[place] = 0
        score = total
        if len(positive):
            score *= positive[place] if total > 0 else negative[place]
        if score < bar or total == 0 or not (everything or allowed[place]):
            continue
        if not score < np.inf:
            return False
        keys[size] = pack(score, touched[at])
        size += 1
        if size >= 2 * k + CHUNK:
            size = keep_best(keys, size, k)
            bar = score_of(keys[k - 1])
    _store(keys, size, best)
    return True


@kernel
def _store(keys: Longs, size: int, best: Longs) -> None:
    size = keep_best(keys, size, len(best))
    for at in range(len(best)):
        best[at] = keys[at] if at < size else NO_KEY
