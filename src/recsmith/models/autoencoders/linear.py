"""The two linear autoencoders that are trained by gradient.

    linear-ae   scores = x W_e W_d, so S = W_e W_d has a rank of at most `hidden`
    item-item   scores = x S (+ b for logits), with S_jj = 0 and a penalty of l2 / 2 |S|^2

Tied, the first has a symmetric, positive semi-definite S, and its optimum under MSE is PureSVD.
Untied, it is asymmetric SVD. The optimum of the second under MSE is EASE, and under BCE it is a
logistic regression for each item.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from recsmith.kernels.csr import CSR
from recsmith.models.autoencoders.base import AutoencoderModel, LazyClass, ReconstructionModel
from recsmith.models.settings import Range, inherited, log_range, setting
from recsmith.neural.config import AutoencoderConfig, LossName
from recsmith.runtime.memory import require_memory
from recsmith.scoring.linear import DenseWeights

if TYPE_CHECKING:
    from recsmith.neural.network import Network


@dataclass(frozen=True, kw_only=True)
class LinearAE(AutoencoderModel):
    """An autoencoder with no bias and no activation: a low-rank item-item model."""

    name = "linear-ae"
    compared = False

    hidden: int = setting(64, "The rank.", log_range(16, 256), least=1)
    loss: LossName = inherited("mse")
    corruption: float = inherited(0.0, Range(0, 0.6, step=0.1))
    learning_rate: float = inherited(0.001, log_range(3e-4, 5e-3))
    weight_decay: float = inherited(0.2, log_range(0.02, 1))

    def architecture(self) -> AutoencoderConfig:
        return AutoencoderConfig(sizes=(self.hidden,), bias=False, unit_length=False)


@dataclass(frozen=True, kw_only=True)
class ItemItem(ReconstructionModel):
    """EASE's full item-item matrix under any loss, BCE by default, trained by gradient."""

    name = "item-item"
    compared = False

    l2: float = setting(50.0, "Strength of the ridge penalty.", log_range(3, 1000))
    corruption: float = inherited(0.0, Range(0, 0.6, step=0.1))
    learning_rate: float = inherited(0.002, log_range(3e-4, 1e-2))
    weight_decay: float = inherited(0.0, None)

    def network(self, x: CSR) -> "Network":
        require_memory(
            24.0 * x.width**2, f"Training {self.name} on {x.width:,} items", "use ease or linear-ae"
        )
        return _item_item_network.value(
            x, AutoencoderConfig(sizes=(), **self._noise_and_loss()), self.l2
        )


@LazyClass
def _item_item_network() -> Callable[..., "Network"]:
    import torch
    from torch import Tensor, nn

    from recsmith.neural.batches import Batch, drop, salt
    from recsmith.neural.losses import LOSSES, sampled_zeros
    from recsmith.neural.network import Axis, Network, exported
    from recsmith.neural.products import bag_product

    class ItemItemNetwork(Network):
        def __init__(self, x: CSR, config: AutoencoderConfig, l2: float) -> None:
            super().__init__()
            self.config, self.objective, self.l2_per_user = (
                config,
                LOSSES[config.loss],
                l2 / x.n_rows,
            )
            self.weights = nn.Parameter(torch.zeros(x.width, x.width))
            self.weights.register_hook(self._constrained)  # type: ignore[no-untyped-call]
            shares = torch.from_numpy((x.column_counts() + 0.5) / (x.n_rows + 1)).float()
            # Under MSE the objective is exactly EASE's, which has no bias.
            self.bias = (
                nn.Parameter(self.objective.start(shares)) if self.objective.logits else None
            )

        def loss(self, batch: Batch) -> Tensor:
            """The ridge penalty is left out here, since `_constrained` adds its gradient."""
            config, items = self.config, len(self.weights)
            scores = bag_product(
                drop(salt(batch, config.salt, items), config.corruption), self.weights
            )
            zeros = (
                None if config.negatives is None else sampled_zeros(batch, config.negatives, items)
            )
            scores = scores if self.bias is None else scores + self.bias
            return self.objective.value(scores, self.objective.target(batch), zeros) / len(scores)

        def axes(self) -> dict[str, tuple[Axis, ...]]:
            return {"weights": ("items", "items"), "bias": ("items",)}

        def scorer(self) -> DenseWeights:
            bias = None if self.bias is None else exported(self.bias)
            return DenseWeights(exported(self.weights), bias, self.objective.logits)

        def _constrained(self, gradient: Tensor) -> Tensor:
            return gradient.add_(self.weights.detach(), alpha=self.l2_per_user).fill_diagonal_(0)

    return ItemItemNetwork
