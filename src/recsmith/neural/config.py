"""The configurations of the networks. This module does not need PyTorch."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from recsmith.features.table import Encoded, Features
from recsmith.kernels.csr import CSR
from recsmith.scoring.encoders import Activation

# Beyond this many weights, no running average of them is kept: it would double the memory.
MAX_AVERAGED_WEIGHTS = 200_000_000

LossName = Literal["mse", "bce", "multinomial"]
Objective = Literal["mse", "bce", "bpr", "contrastive", "softmax"]
SequenceKind = Literal["attention", "gru", "lstm"]


@dataclass(frozen=True, kw_only=True)
class AutoencoderConfig:
    """An autoencoder's layers, noise, loss and sampling, which combine freely."""

    sizes: tuple[int, ...]
    activation: Activation = "identity"
    bias: bool = True
    tied: bool = False
    unit_length: bool = True

    corruption: float = 0.0
    salt: float = 0.0

    loss: LossName = "bce"
    ratings: bool = False  # only the observed entries count
    negatives: int | None = None
    sampled: int = 0

    def training_bytes(self, x: CSR, batch_size: int, keeps_best: bool, extra: int) -> float:
        """Estimate the memory of training, with `extra` weights that are updated by row."""
        tables = x.width * (self.sizes[0] + (0 if self.tied else self.sizes[-1]))
        inner = 2 * sum(a * b for a, b in pairwise(self.sizes))
        copies = 1 + keeps_best + (tables + extra + inner <= MAX_AVERAGED_WEIGHTS)
        rows = min(batch_size, x.n_rows)
        columns = (
            min(x.width, 2 * rows * len(x.indices) / x.n_rows + self.sampled)
            if self.sampled
            else x.width
        )
        updated = inner + tables * columns / x.width
        return 4.0 * (copies * (tables + extra + inner) + 3 * updated + 3 * rows * columns)


class SequenceConfig(NamedTuple):
    kind: SequenceKind
    width: int
    layers: int
    heads: int
    length: int
    dropout: float = 0.0


@dataclass(frozen=True)
class TowerConfig:
    """One tower's inputs and layers. `encoded` also covers IDs that have no interactions."""

    inputs: frozenset[str]
    hidden: tuple[int, ...] = ()
    features: Features | None = None
    encoded: Encoded | None = None

    def table_rows(self, own: int, other: int) -> int:
        """Count the vectors of its tables, given the IDs on its own side and on the other."""
        terms = (
            0 if self.encoded is None else self.encoded.sparse.width + self.encoded.dense.shape[1]
        )
        return terms + own * ("id" in self.inputs) + other * ("profile" in self.inputs)


@dataclass(frozen=True, kw_only=True)
class TwoTowerConfig:
    users: TowerConfig
    items: TowerConfig
    factors: int
    loss: Objective
    sampled: int
    negatives: int
    temperature: float | None = None
    tied: bool = False
    sequence: SequenceConfig | None = None
    repeats: bool = False
    corruption: float = 0.0
    dropout: float = 0.0
    id_dropout: float = 0.0

    def training_bytes(self, x: CSR, batch_size: int) -> float:
        rows = self.users.table_rows(*x.shape) + self.items.table_rows(x.width, x.n_rows)
        widths = [self.factors, *self.users.hidden, *self.items.hidden]
        weights = rows * self.factors + sum(widths) ** 2 * (len(widths) > 1 or bool(self.sequence))
        entries = min(batch_size, x.n_rows) * len(x.indices) / x.n_rows + x.lengths.max()
        scored = entries if self.sequence else min(batch_size, x.n_rows)
        columns = x.width if self.loss == "softmax" else min(x.width, self.sampled)
        copies = 2 + 3 * (weights <= MAX_AVERAGED_WEIGHTS)
        return 4.0 * float(copies * weights + 4 * scored * columns + 30 * entries * max(widths))
