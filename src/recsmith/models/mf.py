"""score = u . v, by gradient: the two-tower model with IDs alone and no hidden layer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from recsmith.kernels.rows import Rows
from recsmith.models.base import Training
from recsmith.models.settings import inherited, log_range, one_of, setting
from recsmith.models.two_tower import TwoTower, VectorModel

if TYPE_CHECKING:
    from recsmith.neural.network import Network


@dataclass(frozen=True, kw_only=True)
class MF(VectorModel):
    """Matrix factorisation by gradient. It has no place for a new user or item."""

    name = "mf"
    simple, compared = True, False

    factors: int = inherited(64, one_of(32, 64, 128, 256))
    loss: Literal["bpr", "bce", "mse", "contrastive"] = setting(
        "bpr", "bpr, bce, mse or contrastive.", one_of("bpr", "contrastive")
    )
    weight_decay: float = inherited(0.12, log_range(0.01, 0.4))

    def build(self, x: Rows, training: Training) -> "Network":
        return TwoTower(user_input="id", item_input="id", **self.settings).build(x, training)
