"""The baselines that only count."""

from dataclasses import dataclass

import numpy as np

from recsmith.data.split import Split
from recsmith.data.weighting import popularity, recent_popularity
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import one_of, setting
from recsmith.scoring.counts import OwnItems, SameForAll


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

    def obstacle(self, test: Evaluator) -> str:
        """It always takes part, if only to show what chance gives."""
        return ""

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        if self.days is None:
            return Fitted(SameForAll(x.column_sums().astype(np.float32)))
        return Fitted(SameForAll(popularity(context.data, self.days)))


@dataclass(frozen=True, kw_only=True)
class BuyAgain(Model):
    """A user's own items by how often they had them, then what is popular now. For --repeats."""

    name = "buy-again"
    counts_repeats = True

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return repeats

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        popularity = recent_popularity(context.data)
        return Fitted(OwnItems(popularity / popularity.max()))
