"""The test of a comparison: the cases of one or more folds, as one set."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from recsmith.arrays import Indices, Mask
from recsmith.data.split import Split
from recsmith.data.split.cases import count_repeats
from recsmith.data.split.folds import folds, receding, with_validation
from recsmith.errors import DataError
from recsmith.evaluation.evaluator import Evaluation, Evaluator
from recsmith.evaluation.objective import NDCG, Objective

# With this many, an interval of NDCG is about 0.001 wide.
MAX_TEST_CASES = 100_000
ENOUGH_USERS, MAX_DEFAULT_FOLDS = 200, 6


class Folds:
    """An evaluator for each fold, from the oldest on. `split` is that of the last.

    An array over the cases has those of one fold after another. In such an array of lists, each
    fold's items are positions in its own evaluator's `items`. `all_cases` counts the cases with a
    history, of which a fixed sample of `max_cases` is asked.
    """

    def __init__(
        self,
        splits: Sequence[Split],
        repeats: bool = False,
        objective: Objective = NDCG,
        max_cases: int | None = MAX_TEST_CASES,
    ) -> None:
        whole = [Evaluator(split, repeats, objective=objective) for split in splits]
        self.all_cases = sum(int(each.warm.sum()) for each in whole)
        share = 1 if max_cases is None else min(1, max_cases / self.all_cases)
        self.evaluators = [each.first(max(1, round(share * each.warm.sum()))) for each in whole]
        self.latest, self.split = self.evaluators[-1], splits[-1]
        self.repeats, self.objective = repeats, objective
        self.warm: Mask = np.concatenate([each.warm for each in self.evaluators])

    @staticmethod
    def of(split: Split, count: int | None, repeats: bool, objective: Objective) -> "Folds":
        """With no `count`, as many windows as it takes to test enough users."""
        found = Folds(folds(split, 1 if count is None else count), repeats, objective)
        if count is not None or not split.in_order or found.n_users >= ENOUGH_USERS:
            return found
        windows = [split]
        for earlier in islice(receding(split), 1, MAX_DEFAULT_FOLDS):
            windows.insert(0, earlier)
            with suppress(DataError):
                more = Folds(with_validation(windows), repeats, objective)
                Evaluator(more.split.validation, repeats)  # raises if none is left to validate on
                found = more if more.n_users > found.n_users else found
            if found.n_users >= ENOUGH_USERS:
                break
        return found

    def __len__(self) -> int:
        return len(self.warm)

    @property
    def count(self) -> int:
        return len(self.evaluators)

    @property
    def is_sampled(self) -> bool:
        return bool(self.warm.sum() < self.all_cases)

    @property
    def n_users(self) -> int:
        """The distinct users who have a case with a history."""
        return self._count_users(warm=True)

    @property
    def protocol(self) -> str:
        """What is held out, in words."""
        first = self.evaluators[0].split
        if self.count == 1:
            return first.protocol
        if first.protocol != self.split.protocol and first.recipe.get("split") == "by_time":
            return f"{first.protocol}, in {self.count} rolling windows"
        return f"{self.split.protocol}, and likewise in {self.count - 1} more of {self.count} folds"

    @property
    def n_events(self) -> int:
        return sum(len(each.split.test) for each in self.evaluators)

    def repeat_share(self) -> float:
        """The share of the test events whose user had the item already."""
        splits = [each.split for each in self.evaluators]
        return sum(map(count_repeats, splits)) / sum(len(each.asked) for each in splits)

    def parts(self, lists: Indices) -> Iterator[tuple[Evaluator, Indices]]:
        """Each fold, with its own rows of `lists`."""
        ends = np.cumsum([len(each) for each in self.evaluators])
        return zip(self.evaluators, np.split(lists, ends[:-1]), strict=True)

    def pooled(self, parts: Sequence[tuple[Evaluation, Indices]]) -> tuple[Evaluation, Indices]:
        """From each fold's evaluation and lists, those of all. Every case counts alike.

        The time of a fit is that of the last, which has the most data.
        """
        if self.count == 1:
            return parts[0]
        tests, lists = zip(*parts, strict=True)
        width = max(each.shape[1] for each in lists)
        padded = [np.pad(e, ((0, 0), (0, width - e.shape[1])), constant_values=-1) for e in lists]
        n_cold = [int((~each.warm).sum()) for each in self.evaluators]
        whole = Evaluation(
            _mean([test.metrics for test in tests], [test.cases for test in tests]),
            pd.concat([test.per_user for test in tests]),
            _mean([test.cold_metrics for test in tests], n_cold),
            self.n_users,
            self._count_users(warm=False),
            tests[-1].fit_seconds,
            sum(test.rank_seconds for test in tests),
        )
        return whole, np.concatenate(padded)

    def _count_users(self, warm: bool) -> int:
        hashes = [e.users.hashes[e.case_users[e.warm == warm]] for e in self.evaluators]
        return len(np.unique(np.concatenate(hashes)))


def _mean(metrics: Sequence[dict[str, float]], weights: list[int]) -> dict[str, float]:
    """Each metric's, over the folds that have it."""
    table = pd.DataFrame(metrics)
    means = table.mul(weights, axis=0).sum() / table.notna().mul(weights, axis=0).sum()
    return {str(name): float(mean) for name, mean in means.items()}
