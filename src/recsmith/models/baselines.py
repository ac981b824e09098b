"""The baselines that only count."""

from dataclasses import dataclass, replace

import numpy as np

from recsmith.data.split import Split
from recsmith.data.weighting import popularity, recent_popularity, recent_shares
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import one_of, setting
from recsmith.scoring.counts import OwnItems, SameForAll
from recsmith.scoring.scorer import Scorer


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

    def without_effect(self, split: Split) -> set[str]:
        """It stays the same for everyone, as the floor that personal models are held against."""
        return {"own_bonus", "position_decay", "popularity_power"}

    def obstacle(self, test: Evaluator) -> str:
        """It always takes part, if only to show what chance gives."""
        return ""

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        if self.days is None:
            return Fitted(SameForAll(x.column_sums().astype(np.float32)))
        return Fitted(SameForAll(popularity(context.data, self.days)))


@dataclass(frozen=True, kw_only=True)
class BuyAgain(Model):
    """A user's own items by how often they had them, and what is popular now. For --repeats."""

    name = "buy-again"
    counts_repeats = True

    popularity: float = setting(
        0.0,
        "How many purchases the best seller of late is worth. With 0, it only breaks ties.",
        one_of(0, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 10),
        below=1e6,
        after_fit=True,
    )

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return repeats

    def without_effect(self, split: Split) -> set[str]:
        return {"own_bonus"}  # it would only scale `popularity`

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        popularity, sales = recent_popularity(context.data), recent_shares(context.data)
        return Fitted(OwnItems(popularity / popularity.max(), sales / sales.max()))

    def adjusted(self, scorer: Scorer) -> Scorer:
        assert isinstance(scorer, OwnItems)
        return replace(scorer, mix=self.popularity)
