"""Choosing a list from the best items, under caps and with a penalty for likeness."""

import numpy as np

from recsmith.arrays import Floats, Indices
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import kernel

# The cosine of two items is taken over this many of their users at most, who are in random order.
MAX_COMPARED = 2000


@kernel
def choose(
    items: Indices,
    scores: Floats,
    groups: CSR,
    room: Indices,
    diversity: float,
    vectors: CSR,
    rows: Indices,
    chosen: Indices,
) -> int:
    """Fill `chosen` with positions in `items`, which are best first. Returns how many it found.

    This is maximal marginal relevance (Carbonell and Goldstein 1998): next is the highest
    (1 - diversity) * score - diversity * cosine with any item before it. The vector of `items[i]`
    is the row `rows[i]` of `vectors`. An item takes one from the `room` of each of its `groups`.

    An item's worth only falls, so its cosines are computed only while it is the best.
    """
    n, count = len(items), 0
    relevance = (1 - diversity) * (scores - scores[-1]) / max(scores[0] - scores[-1], 1e-30)
    worth, compared, left = relevance.copy(), np.zeros(n, np.int32), n
    while count < len(chosen) and left:
        best = np.argmax(worth) if diversity else n - left
        own = groups.indices[groups.indptr[items[best]] : groups.indptr[items[best] + 1]]
        fits = True
        for group in own:
            fits &= room[group] > 0
        if fits and diversity and compared[best] < count:
            cosine = _cosine(vectors, rows[best], rows[chosen[compared[best]]])
            worth[best] = min(worth[best], relevance[best] - diversity * cosine)
            compared[best] += 1
            continue
        worth[best], left = -np.inf, left - 1
        if fits:
            for group in own:
                room[group] -= 1
            chosen[count] = best
            count += 1
    return count


@kernel
def _cosine(vectors: CSR, first: int, second: int) -> float:
    indptr, columns, values, width = vectors
    i, j, product, left, right = indptr[first], indptr[second], 0.0, 0.0, 0.0
    for _ in range(MAX_COMPARED):
        a = columns[i] if i < indptr[first + 1] else width
        b = columns[j] if j < indptr[second + 1] else width
        if a == b == width:
            break
        x, y = values[i] if a <= b else 0.0, values[j] if b <= a else 0.0
        product, left, right = product + x * y, left + x * x, right + y * y
        i, j = i + (a <= b), j + (b <= a)
    return product / max(left * right, 1e-60) ** 0.5
