"""From a history to a vector, in NumPy, so that a neural model serves without PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recsmith.arrays import Doubles, Floats, sigmoid
from recsmith.kernels.least_squares import Penalty, solved_rows
from recsmith.kernels.products import times_dense
from recsmith.scoring.scorer import Request

Activation = Literal["identity", "sigmoid", "tanh", "relu"]
ACTIVATIONS: dict[Activation, Callable[[Floats], Floats]] = {
    "identity": lambda x: x,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}


class Encoder(ABC):
    @abstractmethod
    def encode(self, request: Request) -> Floats:
        """A vector for each history."""


@dataclass(frozen=True, eq=False)
class Layer:
    """activation(x @ weights + bias)

    Args:
        weights: Inputs x outputs.
        bias: A number for each output.
        activation: identity, sigmoid, tanh or relu.

    Example:
        >>> Layer(weights, bias, "tanh")
    """

    weights: Floats
    bias: Floats | None = None
    activation: Activation = "identity"

    def finish(self, product: Floats) -> Floats:
        return ACTIVATIONS[self.activation](product if self.bias is None else product + self.bias)


@dataclass(frozen=True, eq=False)
class Layers(Encoder):
    """An encoder of dense layers, of which the first takes the history.

    Args:
        layers: In the order in which they apply.
        unit_length: Whether a history is scaled to a length of 1 first.
        user_vectors: A row for each known user, which is added to the first layer's product.
        centre: Is taken off the history's values first.

    Example:
        >>> Layers((Layer(weights, bias, "tanh"),), unit_length=True)
    """

    layers: tuple[Layer, ...]
    unit_length: bool = False
    user_vectors: Floats | None = None
    centre: float = 0.0  # is taken off the history's values first

    def encode(self, request: Request) -> Floats:
        (first, *later), histories, users = self.layers, request.matrix, request.users
        if self.centre:
            histories = histories.with_values(histories.values - np.float32(self.centre))
        product = times_dense(
            histories.at_unit_length() if self.unit_length else histories, first.weights
        )
        if self.user_vectors is not None:
            product[users >= 0] += self.user_vectors[users[users >= 0]]
        return through(later, first.finish(product))


@dataclass(frozen=True, eq=False)
class Variational(Encoder):
    """A normal distribution for each history. Its mean is decoded, or with `seed` a draw."""

    trunk: Encoder
    mean: Layer
    log_variance: Layer
    later: tuple[Layer, ...]
    seed: int | None = None
    spread: float = 1.0

    def distribution(self, request: Request) -> tuple[Floats, Floats]:
        """The means and the standard deviations."""
        hidden = self.trunk.encode(request)
        return through([self.mean], hidden), np.exp(through([self.log_variance], hidden) / 2)

    def encode(self, request: Request) -> Floats:
        if self.seed is None:
            return through([self.mean, *self.later], self.trunk.encode(request))
        (codes, deviations), histories = self.distribution(request), request.matrix
        for row, items in enumerate(np.split(histories.indices, histories.indptr[1:-1])):
            # Seeded by the history too, so that a draw does not depend on who else is asked for.
            random = np.random.default_rng([self.seed, *items])
            codes[row] += self.spread * deviations[row] * random.standard_normal(codes.shape[1])
        return through(self.later, codes)


def through(layers: Iterable[Layer], hidden: Floats) -> Floats:
    for layer in layers:
        hidden = layer.finish(hidden @ layer.weights)
    return hidden


@dataclass(frozen=True, eq=False)
class LeastSquares(Encoder):
    """iALS's own step for one user, so a history needs no refit.

    `known` spares that step for users whose history still has its training `totals`.
    """

    item_vectors: Floats
    spectrum: Floats
    penalty: Penalty
    known: Floats
    totals: Doubles

    def encode(self, request: Request) -> Floats:
        histories, users = request.matrix, request.users
        vectors = self.known[users]
        new = np.flatnonzero((users < 0) | (histories.row_sums() != self.totals[users]))
        if len(new):
            vectors[new] = solved_rows(
                histories.take(new),
                self.item_vectors,
                self.spectrum,
                self.penalty,
                request.executor,
            )
        return vectors
