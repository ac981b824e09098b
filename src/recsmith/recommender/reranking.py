"""Lists that trade a little score for variety. Each item keeps its own score."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real

import numpy as np

from recsmith.arrays import Array, Floats, Indices, at_unit_length
from recsmith.errors import SettingError
from recsmith.kernels.csr import CSR
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import require_count
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.ranker import Lists
from recsmith.scoring.scorer import Request

MIN_POOL, MAX_DIVERSE_K, GROWTH = 100, 1000, 8
# The likeness of two items is judged on this many of their users, at the most.
MAX_USERS = 5000


def reranked(
    rec: RecommenderState, request: Request, k: int, diversity: float, cap: Mapping[str, int]
) -> Lists:
    if not (isinstance(diversity, Real) and 0 <= diversity <= 1):
        raise SettingError(f"diversity must lie between 0 and 1, not {diversity!r}.")
    if not isinstance(cap, Mapping):
        raise SettingError("cap gives the most items for each value of a column, as {'brand': 2}.")
    for most in cap.values():
        require_count("cap", most)
    k = min(k, len(rec.items))
    if diversity and k > MAX_DIVERSE_K:
        raise SettingError(f"diversity is for lists of up to {MAX_DIVERSE_K:,} items; lower k.")
    pool = max(MIN_POOL, 2 * k)
    items, scores, fallback = rec.ranker.rank(request, pool)
    lists = Lists(np.full_like(items[:, :k], -1), np.zeros_like(scores[:, :k]), fallback)
    groups = [(rec.groups(name), most) for name, most in cap.items()]
    for row, (found, values) in enumerate(zip(items, scores, strict=True)):
        size = pool
        while True:
            request.executor.check_time()
            found, values = found[found >= 0], values[found >= 0]
            order = _diverse(rec, found, values, diversity, pool)
            chosen = _capped(found, order, groups, k, request.executor)
            if len(chosen) == k or len(found) < size:
                break
            size *= GROWTH  # the caps leave too few of these, so look further down
            (found,), (values,), _ = rec.ranker.rank(request.block(row, row + 1), size)
        lists.items[row, : len(chosen)] = found[chosen]
        lists.scores[row, : len(chosen)] = values[chosen]
    return lists


def _diverse(
    rec: RecommenderState, items: Indices, scores: Floats, diversity: float, pool: int
) -> Array:
    """Maximal marginal relevance (Carbonell and Goldstein 1998) among the first `pool` items:
    next is the highest (1 - diversity) * score - diversity * likeness to any item before it.
    """
    order, scores = np.arange(len(items)), scores[:pool]
    if not diversity or len(scores) < 2:
        return order
    worth = (1 - diversity) * (scores - scores[-1]) / max(scores[0] - scores[-1], 1e-30)
    likeness, nearest = diversity * _cosines(rec, items[:pool]), np.zeros(len(scores))
    for place in range(len(scores)):
        order[place] = best = (worth - nearest).argmax()
        worth[best], nearest = -np.inf, np.maximum(nearest, likeness[best])
    return order


def _cosines(rec: RecommenderState, items: Indices) -> Array:
    """Of the items' vectors, or else of their users."""
    if isinstance(scorer := rec.ranker.scorer, Embedding):
        vectors = at_unit_length(scorer.item_vectors[items])
        return np.asarray(vectors @ vectors.T)
    rows = rec.pairs[1].take(items)
    if rows.lengths.max() > MAX_USERS:  # users are in random order
        rows = rows.resized(int(rows.width * MAX_USERS / rows.lengths.max()))
    users = rows.at_unit_length().to_scipy()
    return np.asarray((users @ users.T).toarray())


def _capped(
    items: Indices, order: Array, groups: list[tuple[CSR, int]], k: int, executor: Executor
) -> list[int]:
    """The first k of `order` that leave no group over its cap."""
    chosen, counts = list[int](), Counter[tuple[int, int]]()
    for n_tried, at in enumerate(order.tolist(), 1):
        if n_tried % 1000 == 0:
            executor.check_time()
        item = items[at]
        own = [
            (column, group)
            for column, (rows, _) in enumerate(groups)
            for group in rows.indices[rows.indptr[item] : rows.indptr[item + 1]].tolist()
        ]
        if all(counts[key] < groups[key[0]][1] for key in own):
            counts.update(own)
            chosen.append(at)
            if len(chosen) == k:
                break
    return chosen
