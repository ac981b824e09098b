"""Where a model's lists do well: by kind of user and kind of item."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Indices, Mask
from recsmith.evaluation import metrics
from recsmith.evaluation.evaluator import Evaluator

HEAD_SHARE = 0.2


class Slice(NamedTuple):
    """`size` counts cases, or for a slice of items, the test events that are of those."""

    name: str
    detail: str
    size: int
    value: float


def user_slices(evaluator: Evaluator, lists: Indices, k: int) -> list[Slice]:
    """Mean NDCG of thirds of the cases by the length of their history, and of those with none."""
    ndcg = metrics.ndcg(evaluator.hits(lists[:, :k]), evaluator.relevant, k)
    lengths = evaluator.cases.histories(evaluator.split.train.items).pairs().lengths
    light, heavy = np.quantile(lengths[evaluator.warm], [1 / 3, 2 / 3], method="lower")
    groups = [
        ("Light", f"up to {light:,} items", evaluator.warm & (lengths <= light)),
        ("Middle", f"{light + 1:,} to {heavy:,}", (lengths > light) & (lengths <= heavy)),
        ("Heavy", f"over {heavy:,}", lengths > heavy),
        ("Cold", "no history", ~evaluator.warm),
    ]
    return [Slice(n, d, int(g.sum()), float(ndcg[g].mean())) for n, d, g in groups if g.any()]


def item_slices(evaluator: Evaluator, lists: Indices, k: int) -> list[Slice]:
    """The share of the test events that the lists found, by the popularity of their item."""
    counts, lists = evaluator.split.train.item_counts, lists[:, :k]
    found = lists[evaluator.hits(lists) & evaluator.warm[:, None]]
    wanted = evaluator.truth.indices[evaluator.warm[evaluator.truth.row_numbers()]]
    head, tail = np.zeros((2, len(evaluator.items)), bool)
    head[np.argsort(-counts, kind="stable")[: max(1, round(HEAD_SHARE * len(counts)))]] = True
    tail[: len(counts)] = ~head[: len(counts)]
    unlisted = int(evaluator.relevant[evaluator.warm].sum()) - len(wanted)
    groups: list[tuple[str, str, Mask, int]] = [
        ("Head", f"top {HEAD_SHARE:.0%} of items", head, 0),
        ("Tail", "the rest", tail, 0),
        ("Cold", "unseen in training", ~(head | tail), unlisted),
    ]
    sizes = [int(group[wanted].sum()) + more for _, _, group, more in groups]
    return [
        Slice(name, detail, size, float(group[found].sum() / size))
        for (name, detail, group, _), size in zip(groups, sizes, strict=True)
        if size
    ]


def overlap(lists: Indices) -> float:
    """The share of one user's list that another user, taken at random, has too."""
    exposure = np.bincount(lists[lists >= 0]).astype(np.float64)
    pairs = exposure.sum() * (len(lists) - 1)
    return float((exposure * (exposure - 1)).sum() / pairs) if pairs else 0.0
