"""A full items x items matrix with a zero diagonal, trained by gradient."""

import torch
from torch import Tensor, nn

from recsmith.kernels.csr import CSR
from recsmith.neural import noise
from recsmith.neural.bags import bag_product
from recsmith.neural.batches import Batch
from recsmith.neural.design import Design
from recsmith.neural.losses import LOSSES
from recsmith.neural.negatives import sampled_zeros
from recsmith.neural.network import Network, exported
from recsmith.neural.table import Axis
from recsmith.scoring.linear import DenseWeights


class ItemItemNetwork(Network):
    def __init__(self, x: CSR, design: Design, l2: float) -> None:
        super().__init__()
        self.design, self.objective, self.l2_per_user = design, LOSSES[design.loss], l2 / x.n_rows
        self.weights = nn.Parameter(torch.zeros(x.width, x.width))
        self.weights.register_hook(self._constrained)  # type: ignore[no-untyped-call]
        shares = torch.from_numpy((x.column_counts() + 0.5) / (x.n_rows + 1)).float()
        # Under MSE the objective is exactly EASE's, which has no bias.
        self.bias = nn.Parameter(self.objective.start(shares)) if self.objective.logits else None

    def loss(self, batch: Batch) -> Tensor:
        """Without the ridge penalty, whose gradient is added to that of the weights."""
        design, items = self.design, len(self.weights)
        scores = bag_product(
            noise.drop(noise.salt(batch, design.salt, items), design.corruption), self.weights
        )
        zeros = None if design.negatives is None else sampled_zeros(batch, design.negatives, items)
        scores = scores if self.bias is None else scores + self.bias
        return self.objective.value(scores, self.objective.target(batch), zeros) / len(scores)

    def axes(self) -> dict[str, tuple[Axis, ...]]:
        return {"weights": ("items", "items"), "bias": ("items",)}

    def scorer(self) -> DenseWeights:
        bias = None if self.bias is None else exported(self.bias)
        return DenseWeights(exported(self.weights), bias, self.objective.logits)

    def _constrained(self, gradient: Tensor) -> Tensor:
        return gradient.add_(self.weights.detach(), alpha=self.l2_per_user).fill_diagonal_(0)
