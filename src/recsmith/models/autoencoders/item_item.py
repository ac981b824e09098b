"""scores = x S (+ b for logits), S_jj = 0, minimising the loss + l2 / 2 |S|^2 by gradient.

Under MSE its optimum is EASE. Under BCE it is a logistic regression for each item.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from recsmith.kernels.csr import CSR
from recsmith.models.autoencoders.denoising import Reconstructing
from recsmith.models.settings import Range, inherited, log_range, setting
from recsmith.neural.design import Design
from recsmith.runtime.memory import require_memory

if TYPE_CHECKING:
    from recsmith.neural.network import Network


@dataclass(frozen=True, kw_only=True)
class ItemItem(Reconstructing):
    """EASE's full item-item matrix under any loss, BCE by default, trained by gradient."""

    name = "item-item"
    compared = False

    l2: float = setting(50.0, "Strength of the ridge penalty.", log_range(3, 1000))
    corruption: float = inherited(0.0, Range(0, 0.6, step=0.1))
    learning_rate: float = inherited(0.002, log_range(3e-4, 1e-2))
    weight_decay: float = inherited(0.0, None)

    def network(self, x: CSR) -> "Network":
        from recsmith.neural.item_item import ItemItemNetwork

        require_memory(
            24.0 * x.width**2, f"Training {self.name} on {x.width:,} items", "use ease or linear-ae"
        )
        return ItemItemNetwork(x, Design(sizes=(), **self._parts()), self.l2)
