from dataclasses import dataclass

from recsmith.kernels.rows import Rows
from recsmith.models.base import Fitted, Training
from recsmith.models.similarity import NeighbourModel
from recsmith.scoring.linear import SparseWeights


@dataclass(frozen=True, kw_only=True)
class ItemKNN(NeighbourModel):
    """Each item of a history votes for the items whose users overlap most with its own."""

    name = "item-knn"

    def fit(self, x: Rows, training: Training) -> Fitted:
        items = x.transposed()
        return Fitted(SparseWeights(self.index(items, x).nearest(items)))
