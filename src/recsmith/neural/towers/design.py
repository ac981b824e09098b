"""The choices that make up a two-tower network. This module does not need PyTorch."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from recsmith.features.table import Encoded, Features
from recsmith.kernels.csr import CSR
from recsmith.neural.design import MAX_AVERAGED_WEIGHTS

Objective = Literal["mse", "bce", "bpr", "contrastive", "softmax"]
SequenceKind = Literal["attention", "gru", "lstm"]


class SequenceDesign(NamedTuple):
    kind: SequenceKind
    width: int
    layers: int
    heads: int
    length: int
    dropout: float = 0.0


@dataclass(frozen=True)
class Side:
    """What one tower is made of. `encoded` has rows for those who are only listed, too."""

    inputs: frozenset[str]
    hidden: tuple[int, ...] = ()
    features: Features | None = None
    encoded: Encoded | None = None

    def table_rows(self, own: int, other: int) -> int:
        """How many vectors its inputs take, given how many there are on each side."""
        terms = (
            0 if self.encoded is None else self.encoded.sparse.width + self.encoded.dense.shape[1]
        )
        return terms + own * ("id" in self.inputs) + other * ("profile" in self.inputs)


@dataclass(frozen=True, kw_only=True)
class TowerDesign:
    users: Side
    items: Side
    factors: int
    loss: Objective
    sampled: int
    negatives: int
    temperature: float | None = None
    tied: bool = False
    sequence: SequenceDesign | None = None
    corruption: float = 0.0
    dropout: float = 0.0
    id_dropout: float = 0.0

    def training_bytes(self, x: CSR, batch_size: int) -> float:
        rows = self.users.table_rows(*x.shape) + self.items.table_rows(x.width, x.n_rows)
        widths = [self.factors, *self.users.hidden, *self.items.hidden]
        weights = rows * self.factors + sum(widths) ** 2 * (len(widths) > 1 or bool(self.sequence))
        entries = min(batch_size, x.n_rows) * len(x.indices) / x.n_rows + x.lengths.max()
        scored = entries if self.sequence else min(batch_size, x.n_rows)
        columns = x.width if self.loss == "softmax" else min(x.width, 4 * self.sampled)
        copies = 2 + 3 * (weights <= MAX_AVERAGED_WEIGHTS)
        return 4.0 * float(copies * weights + 4 * scored * columns + 30 * entries * max(widths))
