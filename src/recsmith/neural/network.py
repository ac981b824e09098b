"""What the trainer needs of a network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from recsmith.arrays import Floats
from recsmith.neural.adam import Group
from recsmith.neural.batches import Batch
from recsmith.scoring.scorer import Scorer


class Network(nn.Module, ABC):
    @abstractmethod
    def loss(self, batch: Batch, measure: bool) -> Tensor:
        """The mean loss a user. Unless `measure`, only its gradient has to be right."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """The network as it predicts, in NumPy, with copies of the weights."""

    def groups(self, shrink: float) -> list[Group]:
        """The parameters by their weight decay. `shrink` is the usual one; biases have none."""
        weights: list[Tensor] = [p for p in self.parameters() if p.ndim > 1]
        return [Group(weights, shrink), Group([p for p in self.parameters() if p.ndim <= 1])]


def exported(weights: Tensor) -> Floats:
    return weights.detach().float().cpu().numpy().copy()
