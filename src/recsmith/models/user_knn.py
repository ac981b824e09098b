from dataclasses import dataclass

from recsmith.kernels.rows import Rows
from recsmith.models.base import Fitted, Training
from recsmith.models.similarity import NeighbourModel
from recsmith.scoring.neighbours import ThroughNeighbours


@dataclass(frozen=True, kw_only=True)
class UserKNN(NeighbourModel):
    """The users whose histories overlap most with this one vote for their items."""

    name = "user-knn"

    def fit(self, x: Rows, training: Training) -> Fitted:
        return Fitted(ThroughNeighbours(x, self.index(x, x.transposed())))
