"""Whether one model is really better than another on the same users."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from recsmith.arrays import Doubles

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

    def __str__(self) -> str:
        return f"{self.mean:+.4f}" + (
            "" if self.low is None else f" [{self.low:+.4f}, {self.high:+.4f}]"
        )


def paired_difference(ours: Doubles, theirs: Doubles, comparisons: int = 1) -> Difference:
    """Ours minus theirs, each with a row for every seed and a column for every user.

    Student's t over users, widened by the spread between seeds. The error rate is split among
    `comparisons` (Bonferroni), so all intervals of a table hold together 95% of the time.
    """
    differences = ours.mean(axis=0) - theirs.mean(axis=0)
    mean, users = float(differences.mean()), len(differences)
    if users < 2:
        return Difference(mean, None, None)
    variance = differences.var(ddof=1) / users + _seed_variance(ours) + _seed_variance(theirs)
    reach = float(stdtrit(users - 1, 1 - ERROR_RATE / 2 / max(comparisons, 1)) * np.sqrt(variance))
    return Difference(mean, mean - reach, mean + reach)


def _seed_variance(values: Doubles) -> float:
    return float(values.mean(axis=1).var(ddof=1) / len(values)) if len(values) > 1 else 0.0
