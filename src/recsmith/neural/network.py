"""What the trainer needs of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from torch import Tensor, nn

from recsmith.arrays import Array, Floats, Indices
from recsmith.errors import SettingError
from recsmith.neural.batches import Batch
from recsmith.neural.table import Axis, Table
from recsmith.scoring.scorer import Scorer


class Network(nn.Module, ABC):
    #: Set where every step has the same shapes and never waits, so that CUDA can replay it.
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

    def axes(self) -> dict[str, tuple[Axis, ...]]:
        """The weights whose first dimensions run over users or items."""
        tables = ((n, each) for n, each in self.named_modules() if isinstance(each, Table))
        return {f"{name}.weight": (table.axis,) for name, table in tables if table.axis}

    def state(self) -> dict[str, Array]:
        """All the weights, for `take_over`. They may share the network's memory."""
        return {name: each.cpu().numpy() for name, each in self.state_dict().items()}

    def take_over(self, state: Mapping[str, Array], moves: Mapping[str, Indices]) -> None:
        """Start from an earlier network's weights. `moves` has its users' and items' new places."""
        axes = self.axes()
        for name, weights in self.state().items():
            if name in axes:
                weights[np.ix_(*(moves[axis] for axis in axes[name]))] = state[name]
            elif state[name].size == weights.size:
                weights[...] = state[name]
            else:
                raise SettingError(
                    f"The weights {name} cannot grow with the new users or items; make them a "
                    "Table with an axis, or fit again."
                )


def exported(weights: Tensor) -> Floats:
    return weights.detach().float().cpu().contiguous().numpy()
