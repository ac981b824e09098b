"""The metrics, as plain functions of arrays."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from recsmith.arrays import Doubles, Indices, Longs, Mask
from recsmith.errors import DataError

# `hits` marks the relevant places of each user's list, cut at k. It is narrower than k where no
# list can be that long. `relevant` counts each user's held-out items, and is never 0.


def precision(hits: Mask, relevant: Longs, k: int) -> Doubles:
    return _count(hits) / k


def recall(hits: Mask, relevant: Longs, k: int) -> Doubles:
    return _count(hits) / relevant


def capped_recall(hits: Mask, relevant: Longs, k: int) -> Doubles:
    """The recall of the Mult-VAE and EASE papers."""
    return _count(hits) / np.minimum(relevant, k)


def ndcg(hits: Mask, relevant: Longs, k: int) -> Doubles:
    longest = max(hits.shape[1], min(k, int(relevant.max(initial=1))))
    discounts = 1 / np.log2(np.arange(longest) + 2)
    gains = np.einsum("ur,r->u", hits, discounts[: hits.shape[1]])
    return np.asarray(gains / np.cumsum(discounts)[np.minimum(relevant, k) - 1])


def hit_rate(hits: Mask, relevant: Longs, k: int) -> Doubles:
    return np.minimum(_count(hits), 1)


def reciprocal_rank(hits: Mask, relevant: Longs, k: int) -> Doubles:
    return np.asarray(hits.any(axis=1) / (hits.argmax(axis=1) + 1))


def average_precision(hits: Mask, relevant: Longs, k: int) -> Doubles:
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return np.asarray((precisions * hits).sum(axis=1) / np.minimum(relevant, k))


PER_USER: dict[str, Callable[[Mask, Longs, int], Doubles]] = {
    "ndcg": ndcg,
    "recall": recall,
    "capped_recall": capped_recall,
    "precision": precision,
    "hit_rate": hit_rate,
    "mrr": reciprocal_rank,
    "map": average_precision,
}


def value(hits: Mask, items: Indices, worth: Doubles) -> Doubles:
    """What each list's hits are worth together."""
    return np.asarray((worth[items] * hits).sum(axis=1))


def written(figure: float, sign: str = "") -> str:
    """With four decimals, or two for a figure as large as a sum of prices."""
    return f"{figure:{sign}.{4 if abs(figure) < 10 else 2}f}"


def novelty(items: Indices, shares: Doubles) -> Doubles:
    """Each user's mean of -log2(share of users who have the item); NaN for an empty list."""
    listed = items >= 0
    with np.errstate(invalid="ignore"):
        return np.asarray((-np.log2(shares)[items] * listed).sum(axis=1) / _count(listed))


def spread(items: Indices, shares: Doubles, catalogue: Mask) -> dict[str, float]:
    """The metrics of all lists together. Coverage and Gini are over the items of `catalogue`."""
    listed = np.bincount(items[items >= 0], minlength=len(shares))
    exposure = listed[catalogue]
    n, places = len(exposure), max(int(exposure.sum()), 1)
    gini = ((2 * np.arange(1, n + 1) - n - 1) * np.sort(exposure)).sum() / (n * places)
    return {
        "coverage": float(np.count_nonzero(exposure) / n),
        "gini_diversity": float(1 - gini) if exposure.any() else 0.0,
        "novelty": float((-np.log2(shares) * listed).sum() / max(listed.sum(), 1)),
    }


def rating_errors(predicted: ArrayLike, actual: ArrayLike) -> dict[str, float]:
    """The errors of predicted ratings.

    Args:
        predicted: A rating for each pair.
        actual: The true ones.

    Returns:
        "rmse" and "mae".

    Raises:
        DataError: They differ in number, there are none, or one is not finite.

    Example:
        >>> rs.rating_errors([4.2, 3.0], [5, 3])
    """
    ours, theirs = np.asarray(predicted, np.float64), np.asarray(actual, np.float64)
    if ours.shape != theirs.shape or ours.size == 0 or not np.isfinite(ours - theirs).all():
        raise DataError("Rating errors need one finite prediction for each of one or more ratings.")
    errors = ours - theirs
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}


def _count(marks: Mask) -> Doubles:
    return np.asarray(marks.sum(axis=1), np.float64)
