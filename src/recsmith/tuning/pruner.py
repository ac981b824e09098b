"""Judging one candidate after another, and dropping early those that cannot take the lead."""

import numpy as np

from recsmith.arrays import Doubles
from recsmith.evaluation.evaluator import Evaluator
from recsmith.runtime.executor import Executor
from recsmith.scoring.ranker import Ranker

FIRST_USERS, GROWTH = 1000, 2.5
STANDARD_ERRORS = 2.5


class Pruner:
    """The judge's users must all have a history. They are in random order."""

    def __init__(self, evaluator: Evaluator, k: int) -> None:
        self.evaluator, self.k = evaluator, k
        self.leader: Doubles | None = None

    def quality(self, ranker: Ranker, executor: Executor) -> float:
        """Mean NDCG. An estimate, where the first users put it clearly behind the leader."""
        users, values, stop = len(self.evaluator.users), np.empty(0), FIRST_USERS
        while len(values) < users:
            stop = users if self.leader is None or 1.5 * stop > users else stop
            values = np.append(
                values,
                self.evaluator.ndcg(
                    ranker, self.k, executor, np.arange(len(values), stop, dtype=np.int32)
                ),
            )
            if self.leader is not None and stop < users:
                gaps = values - self.leader[:stop]
                error = gaps.std() * np.sqrt(1 / stop - 1 / users)
                if gaps.mean() + STANDARD_ERRORS * error < 0:
                    return max(0.0, float(self.leader.mean() + gaps.mean()))
            stop = int(stop * GROWTH)
        if self.leader is None or values.mean() > self.leader.mean():
            self.leader = values
        return float(values.mean())
