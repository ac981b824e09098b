from dataclasses import dataclass

import numpy as np

from recsmith.data.recency import popularity
from recsmith.kernels.rows import Rows
from recsmith.models.base import Fitted, Model, Training
from recsmith.models.settings import one_of, setting
from recsmith.scoring.counts import SameForAll


@dataclass(frozen=True, kw_only=True)
class Popular(Model):
    """The same best sellers for everyone: of all time, or of the last few days."""

    name = "popular"

    days: float | None = setting(
        None,
        "Count only the buyers of the last so many days, unweighted.",
        one_of(None, 365, 90, 30, 14, 7, 3),
        above=0,
        needs="time",
    )

    def fit(self, x: Rows, training: Training) -> Fitted:
        if self.days is None:
            return Fitted(SameForAll(x.column_sums().astype(np.float32)))
        return Fitted(SameForAll(popularity(training.data, self.days)))
