from dataclasses import dataclass

from recsmith.data.recency import recent_popularity
from recsmith.data.split import Split
from recsmith.kernels.rows import Rows
from recsmith.models.base import Fitted, Model, Training
from recsmith.scoring.counts import OwnItems


@dataclass(frozen=True, kw_only=True)
class BuyAgain(Model):
    """A user's own items by how often they had them, then what is popular now. For --repeats."""

    name = "buy-again"
    counts_repeats = True

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return repeats

    def fit(self, x: Rows, training: Training) -> Fitted:
        popularity = recent_popularity(training.data)
        return Fitted(OwnItems(popularity / popularity.max()))
