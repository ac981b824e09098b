"""Scores and ranks of candidates, which are a sparse row of items for each user."""

import numpy as np

from recsmith.arrays import Floats, Indices, Longs, Mask
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import kernel
from recsmith.kernels.topk import Scales, accumulate, add_entries

MAX_RANK = 1e6


@kernel
def product_at(
    rows: CSR, table: CSR, plus: CSR, scale: Scales, candidates: CSR, found: Floats, norms: Floats
) -> None:
    """Of (rows @ table + plus) * scale, find the entries of `candidates` and each row's length.

    `plus` and `scale` may be empty.
    """
    width, (positive, negative) = table.width, scale
    sums, touched = np.zeros(width, np.float32), np.empty(2 * width + 1, np.int32)
    for row in range(len(norms)):
        count = add_entries(plus, row, sums, touched, accumulate(rows, row, table, sums, touched))
        for at in range(candidates.indptr[row], candidates.indptr[row + 1]):
            column = candidates.indices[at]
            found[at] = sums[column]
            if len(positive):
                found[at] *= positive[column] if sums[column] > 0 else negative[column]
        squares = 0.0
        for at in range(width if count < 0 else count):
            place = np.uint32(at if count < 0 else touched[at])
            score, sums[place] = sums[place], 0
            if len(positive):
                score *= positive[place] if score > 0 else negative[place]
            squares += np.float64(score) ** 2
        norms[row] = np.sqrt(squares)


@kernel
def overlaps_at(rows: CSR, terms: CSR, candidates: CSR, found: Floats) -> None:
    """The entries of `candidates` in rows @ terms @ terms'."""
    profile = np.zeros(terms.width, np.float32)
    for row in range(len(rows.indptr) - 1):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            item = rows.indices[entry]
            for at in range(terms.indptr[item], terms.indptr[item + 1]):
                profile[terms.indices[at]] += rows.values[entry] * terms.values[at]
        for entry in range(candidates.indptr[row], candidates.indptr[row + 1]):
            item, total = candidates.indices[entry], np.float32(0)
            for at in range(terms.indptr[item], terms.indptr[item + 1]):
                total += profile[terms.indices[at]] * terms.values[at]
            found[entry] = total
        for item in rows.indices[rows.indptr[row] : rows.indptr[row + 1]]:
            for term in terms.indices[terms.indptr[item] : terms.indptr[item + 1]]:
                profile[term] = 0


@kernel
def ranks_among(scored: CSR, best: Floats, counts: Longs, ranks: Floats) -> None:
    """How many of the first `counts` of its row of `best`, which falls, are as high as each score.

    Below the last of them, ranks go on in step with the score, so they still give an order.
    """
    for row in range(len(best)):
        line, count = best[row], counts[row]
        for at in range(scored.indptr[row], scored.indptr[row + 1]):
            score, low, size = scored.values[at], 0, count
            if count == 0:
                ranks[at] = MAX_RANK
            elif score < line[count - 1]:
                spread = max(line[0] - line[count - 1], np.float32(1e-30))
                ranks[at] = min(count * (1 + (line[count - 1] - score) / spread), MAX_RANK)
            else:
                while size > 1:
                    low += (line[low + size // 2] >= score) * (size // 2)
                    size -= size // 2
                ranks[at] = low + 1


@kernel
def place_hits(
    candidates: CSR, is_hit: Mask, scores: Floats, weights: Floats, rows: Indices, lists: Indices
) -> None:
    """Rank each of `rows` by weights @ scores, and write only its hits into `lists`."""
    mixed = np.empty(candidates.width, np.float32)
    for line, row in enumerate(rows):
        first, size = candidates.indptr[row], candidates.indptr[row + 1] - candidates.indptr[row]
        for at in range(size):
            mixed[at] = 0
        for member, weight in enumerate(weights):
            if weight > 0:
                own = scores[member, first : first + size]
                for at in range(size):
                    mixed[at] += weight * own[at]
        for at in range(size):
            if is_hit[first + at]:
                place, score = 0, mixed[at]
                for other in range(size):
                    place += (mixed[other] > score) | ((mixed[other] == score) & (other < at))
                if place < lists.shape[1]:
                    lists[line, place] = candidates.indices[first + at]
