"""What the trainer needs of a network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from recsmith.arrays import Floats
from recsmith.neural.batches import Batch
from recsmith.scoring.scorer import Scorer


class Network(nn.Module, ABC):
    #: Set where every step has the same shapes and never waits for the device: CUDA then replays
    #: it.
    capturable = False
    #: False in the steps where only the gradient of `loss` is used, so its value may be skipped.
    measuring = True

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The mean loss a user."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """The network as it predicts, in NumPy. It may share the network's memory."""

    def validation_scorer(self) -> Scorer:
        """What is checked between epochs. A network on a GPU can score there."""
        return self.scorer()

    def decay_of(self, name: str, usual: float) -> float:
        """The weight decay of a parameter, by its name. Biases have none."""
        return 0.0 if "bias" in name else usual


def exported(weights: Tensor) -> Floats:
    return weights.detach().float().cpu().contiguous().numpy()
