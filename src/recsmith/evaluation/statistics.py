"""Whether one model is really better than another on the same users."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from recsmith.arrays import Array, Doubles
from recsmith.evaluation.metrics import written

ERROR_RATE = 0.05


@dataclass(frozen=True)
class Difference:
    """A mean difference and its interval. Bounds are None where one user is all there is."""

    mean: float
    low: float | None
    high: float | None

    @property
    def outcome(self) -> Literal["better", "worse", "tie"]:
        if self.low is not None and self.low > 0:
            return "better"
        return "worse" if self.high is not None and self.high < 0 else "tie"

    @property
    def interval(self) -> str:
        """As text, which is empty if there is none."""
        if self.low is None or self.high is None:
            return ""
        return f"{written(self.low, '+')} to {written(self.high, '+')}"

    def __str__(self) -> str:
        return written(self.mean, "+") + (self.interval and f" (95% interval {self.interval})")


def paired_difference(
    ours: Doubles,
    theirs: Doubles,
    comparisons: int = 1,
    groups: Array | None = None,
    error_rate: float = ERROR_RATE,
) -> Difference:
    """Ours minus theirs, each with a row for every seed and a column for every case.

    Student's t over cases, widened by the spread between seeds. Cases of one user are alike, so
    with `groups`, the user of each, the variance is cluster-robust. The error rate is split among
    `comparisons` (Bonferroni), so all intervals of a table hold together 95% of the time.
    """
    differences = ours.mean(axis=0) - theirs.mean(axis=0)
    mean, cases = float(differences.mean()), len(differences)
    group = np.arange(cases) if groups is None else np.unique(groups, return_inverse=True)[1]
    shares = np.bincount(group) / cases
    if len(shares) < 2:
        return Difference(mean, None, None)
    # A large group pulls the mean towards itself, and leaves fewer groups that count. With groups
    # of one case, these are the usual variance of a mean and its n - 1 degrees of freedom.
    variance = ((np.bincount(group, differences - mean) / cases) ** 2 / (1 - shares)).sum()
    freedom = max(1 / (shares**2).sum() - 1, 1)
    variance += _seed_variance(ours) + _seed_variance(theirs)
    reach = float(stdtrit(freedom, 1 - error_rate / 2 / max(comparisons, 1)) * np.sqrt(variance))
    return Difference(mean, mean - reach, mean + reach)


def is_measurably_better(ours: Doubles, theirs: Doubles, groups: Array) -> bool:
    """In a one-sided test, which is the lower end of an interval with twice the error rate."""
    return (
        paired_difference(ours[None], theirs[None], 1, groups, 2 * ERROR_RATE).outcome == "better"
    )


def _seed_variance(values: Doubles) -> float:
    return float(values.mean(axis=1).var(ddof=1) / len(values)) if len(values) > 1 else 0.0
