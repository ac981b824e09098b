"""The base class of networks, and the tables and layers that hold their weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from recsmith.arrays import Array, Floats, Indices
from recsmith.errors import SettingError
from recsmith.neural.batches import Batch
from recsmith.scoring.encoders import Activation, Layer
from recsmith.scoring.scorer import Scorer

Axis = Literal["users", "items"]
MIN_GAIN = 1.002


class Table(nn.Module):
    """An embedding table of which a training step may read and update only some rows.

    Use either `weight`, like any other parameter, or `rows`, whose cost does not grow with the
    table.

    Args:
        start: The initial weights, one vector a row.
        axis: "users" or "items" if the rows stand for those, so that `update` can add new ones.

    Example:
        >>> self.items = Table(0.1 * torch.randn(n_items, 32), "items")
    """

    def __init__(self, start: Tensor, axis: Axis | None = None) -> None:
        super().__init__()
        self.weight, self.axis = nn.Parameter(start), axis
        self.by_rows = True  # False where another optimiser than ours needs the whole gradient
        self.taken: tuple[Tensor, Tensor] | None = None

    def rows(self, positions: Tensor | None) -> Tensor:
        """Return the rows at the distinct `positions`, or all rows for None.

        Call it at most once a step: the rows are a copy, which the optimiser writes back.
        """
        if positions is None:
            return self.weight
        if not self.by_rows:
            return self.weight.index_select(0, positions)
        vectors = self.weight.detach().index_select(0, positions)
        if torch.is_grad_enabled():
            self.taken = positions, vectors.requires_grad_()
        return vectors


class Network(nn.Module, ABC):
    """The base class of what the trainer trains. A subclass defines `loss` and `scorer`.

    Example:
        >>> class Linear(Network):
        ...     def __init__(self, n_items):
        ...         super().__init__()
        ...         self.table = Table(0.1 * torch.randn(n_items, 32), "items")
        ...
        ...     def loss(self, batch):
        ...         w = self.table.weight
        ...         return output_loss(bag_product(batch, w), w, None, batch, LOSSES["mse"])
        ...
        ...     def scorer(self):
        ...         w = exported(self.table.weight)
        ...         return Embedding(Layers((Layer(w),)), w)
    """

    #: Set where every step has the same shapes and never waits, so that CUDA can replay it.
    capturable = False
    #: False in the steps where only the gradient of `loss` is used, so its value may be skipped.
    measuring = True
    #: Set where an epoch learns so much that the average of the weights should be taken within it.
    steps_between_averages: int | None = None
    #: Validation quality has to rise by this factor for training to count as improving.
    min_gain = MIN_GAIN
    #: About how many steps it takes to converge, from which a search judges whether it has time.
    usual_steps = 1500

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Return the loss of a batch, as the mean over its users."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """Return the NumPy scorer that is saved and served. It may share the weights' memory."""

    def validation_scorer(self) -> Scorer:
        """Return the scorer that is validated between epochs. It may score on the GPU."""
        return self.scorer()

    def decay_of(self, name: str, usual: float) -> float:
        """The weight decay of a parameter, by its name. Biases have none."""
        return 0.0 if "bias" in name else usual

    def axes(self) -> dict[str, tuple[Axis, ...]]:
        """Name the weights whose leading dimensions run over users or items, and say which."""
        tables = ((n, each) for n, each in self.named_modules() if isinstance(each, Table))
        return {f"{name}.weight": (table.axis,) for name, table in tables if table.axis}

    def state(self) -> dict[str, Array]:
        """All the weights, for `take_over`. They may share the network's memory."""
        return {name: each.cpu().numpy() for name, each in self.state_dict().items()}

    def take_over(self, state: Mapping[str, Array], moves: Mapping[str, Indices]) -> None:
        """Start from an earlier network's weights.

        Args:
            state: The earlier network's `state()`.
            moves: Under "users" and "items", the new position of each earlier one.

        Raises:
            SettingError: If weights that have no axis have changed their size.
        """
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
    """Convert weights for a scorer.

    Args:
        weights: A tensor on any device.

    Returns:
        A contiguous float32 NumPy array, which may share the tensor's memory.

    Example:
        >>> layer = Layer(exported(self.inputs), activation="relu")
    """
    return weights.detach().float().cpu().contiguous().numpy()


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def exported_layer(layer: nn.Module, activation: Activation) -> Layer:
    assert isinstance(layer, nn.Linear)
    bias = None if layer.bias is None else exported(layer.bias)
    return Layer(exported(layer.weight.T), bias, activation)
