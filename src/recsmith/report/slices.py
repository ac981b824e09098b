"""Where a model's lists do well: by kind of user and kind of item."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsmith.arrays import Indices, Longs
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.folds import Folds

HEAD_SHARE = 0.2
ITEM_GROUPS = (
    ("Head", f"top {HEAD_SHARE:.0%} of items"),
    ("Tail", "the rest"),
    ("Cold", "unseen in training"),
)


class Slice(NamedTuple):
    """`size` counts cases, or for a slice of items, how often one of them was to be found."""

    name: str
    detail: str
    size: int
    value: float


class Slicer:
    """Groups the cases and the items once, for the lists of any model.

    Each method takes a model's lists for every seed, and gives the mean over them.
    """

    def __init__(self, folds: Folds) -> None:
        self.folds, self.k, warm = folds, folds.objective.k, folds.warm
        histories = (each.cases.histories(each.split.train.items) for each in folds.evaluators)
        lengths = np.concatenate([each.pairs().lengths for each in histories])
        light, heavy = np.quantile(lengths[warm], [1 / 3, 2 / 3], method="lower")
        self._user_groups = [
            ("Light", f"up to {light:,} items", warm & (lengths <= light)),
            ("Middle", f"{light + 1:,} to {heavy:,}", (lengths > light) & (lengths <= heavy)),
            ("Heavy", f"over {heavy:,}", lengths > heavy),
            ("Cold", "no history", ~warm),
        ]
        self._item_groups = {fold: _item_groups(fold) for fold in folds.evaluators}
        self._wanted = np.zeros(len(ITEM_GROUPS), np.int64)
        for fold in folds.evaluators:
            wanted = fold.truth.indices[fold.warm[fold.truth.row_numbers()]]
            self._wanted += self._counted(fold, wanted)
            self._wanted[-1] += fold.relevant[fold.warm].sum() - len(wanted)  # those not listed

    def by_user(self, lists: Sequence[Indices]) -> list[Slice]:
        """The objective in thirds of the cases by the length of their history, and with none."""
        values = [fold.case_values(some, self.k) for fold, some in self._parts(lists)]
        mean = np.concatenate(values).reshape(len(lists), -1).mean(axis=0)
        return [
            Slice(name, detail, int(group.sum()), float(mean[group].mean()))
            for name, detail, group in self._user_groups
            if group.any()
        ]

    def by_item(self, lists: Sequence[Indices]) -> list[Slice]:
        """The share of the test items that the lists found, by their popularity."""
        found = np.zeros(len(ITEM_GROUPS))
        for fold, some in self._parts(lists):
            found += self._counted(fold, some[fold.hits(some) & fold.warm[:, None]]) / len(lists)
        return [
            Slice(name, detail, int(size), float(hits / size))
            for (name, detail), size, hits in zip(ITEM_GROUPS, self._wanted, found, strict=True)
            if size
        ]

    def overlap(self, lists: Sequence[Indices]) -> float:
        return float(np.mean([overlap(some[fold.warm]) for fold, some in self._parts(lists)]))

    def _parts(self, lists: Sequence[Indices]) -> list[tuple[Evaluator, Indices]]:
        return [part for each in lists for part in self.folds.parts(each[:, : self.k])]

    def _counted(self, fold: Evaluator, items: Indices) -> Longs:
        return np.bincount(self._item_groups[fold][items], minlength=len(ITEM_GROUPS))


def _item_groups(fold: Evaluator) -> Longs:
    """Each item's place in `ITEM_GROUPS`."""
    counts, groups = fold.split.train.item_counts, np.full(len(fold.items), 2)
    groups[: len(counts)] = 1
    groups[np.argsort(-counts, kind="stable")[: max(1, round(HEAD_SHARE * len(counts)))]] = 0
    return groups


def overlap(lists: Indices) -> float:
    """The share of one user's list that another user, taken at random, has too."""
    exposure = np.bincount(lists[lists >= 0]).astype(np.float64)
    pairs = exposure.sum() * (len(lists) - 1)
    return float((exposure * (exposure - 1)).sum() / pairs) if pairs else 0.0
