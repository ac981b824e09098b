"""One tower: the sum of a vector from each of its inputs, and then any hidden layers."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsmith.arrays import Floats
from recsmith.kernels.csr import CSR
from recsmith.kernels.products import times_dense
from recsmith.neural.batches import Matrix, drop
from recsmith.neural.config import TowerConfig, TwoTowerConfig
from recsmith.neural.network import Axis, Table, exported, exported_layer, linear
from recsmith.neural.products import bag_of_rows, new_matrix
from recsmith.scoring import towers

INITIAL_LENGTH, FEATURE_SCALE, POWER_STEPS = 0.3, 3.0, 3


def new_table(rows: int, width: int, axis: Axis | None = None) -> Table:
    return Table(INITIAL_LENGTH / width**0.5 * torch.randn(rows, width), axis)


def _feature_table(features: Any, width: int) -> Table:
    """Initialise a table by LSA of the features, since a random one would blur their similarity."""
    table = new_table(features.shape[1], width)
    if min(features.shape) <= width:
        return table
    directions = exported(table.weight)
    for _ in range(POWER_STEPS):
        directions = np.linalg.qr(features.T @ (features @ directions))[0]
    return Table(FEATURE_SCALE * torch.from_numpy(np.ascontiguousarray(directions)))


class Tower(nn.Module):
    """One tower. `columns` holds the items' profiles; the network adds a user's history itself."""

    dense: Tensor

    def __init__(
        self,
        own: TowerConfig,
        axis: Axis,
        count: int,
        config: TwoTowerConfig,
        length: float | None,
        columns: CSR | None = None,
    ) -> None:
        super().__init__()
        self.own, self.count, self.config, self.length = own, count, config, length
        width, encoded = config.factors, own.encoded
        self.ids = new_table(count, width, axis) if "id" in own.inputs else None
        self.columns = None if columns is None else Matrix(columns)
        self.by_column = None if columns is None else new_table(columns.width, width, "users")
        self.terms = None if encoded is None else Matrix(encoded.sparse)
        if encoded is not None:
            self.by_term = _feature_table(encoded.sparse.block(0, count).to_scipy(), width)
            self.by_direction = _feature_table(encoded.dense[:count], width)
            self.register_buffer("dense", torch.tensor(encoded.dense[:count]), persistent=False)
        sizes = (width, *own.hidden, width) if own.hidden else ()
        self.layers = nn.ModuleList(linear(*pair) for pair in pairwise(sizes))

    def inputs(self, positions: Tensor | None, device: torch.device) -> Tensor:
        """Sum the input vectors of each of the distinct `positions`, or of everyone for None."""
        every = torch.arange(self.count, device=device) if positions is None else positions
        if self.ids is None:
            learnt = torch.zeros(len(every), self.config.factors, device=device)
        else:
            learnt = self.ids.rows(positions)
        if self.columns is not None and self.by_column is not None:
            learnt = learnt + self._bag(self.columns, self.by_column, every)
        if self.terms is None:
            return learnt
        described = self._bag(self.terms, self.by_term, every)
        if self.dense.shape[1]:
            dense = functional.dropout(self.dense[every], self.config.dropout, self.training)
            described = described + dense @ self.by_direction.weight
        return described + self.id_dropout(learnt)

    def id_dropout(self, vectors: Tensor) -> Tensor:
        """Zero some vectors in training, so that the features learn to stand in for them."""
        if not self.training or self.terms is None:
            return vectors
        return vectors * torch.rand_like(vectors[:, :1]).ge_(self.config.id_dropout)

    def finish(self, sums: Tensor) -> Tensor:
        for at, layer in enumerate(self.layers):
            sums = layer(
                functional.dropout(sums.relu(), self.config.dropout, self.training) if at else sums
            )
        return sums if self.length is None else _AtLength.apply(sums, self.length)  # type: ignore[no-untyped-call]

    def exported(self) -> tuple[towers.Tower, Floats | None]:
        """The tower in NumPy, and the sum of its inputs for everyone, if it has any."""
        sums = None if self.ids is None else exported(self.ids.weight)
        if self.columns is not None and self.by_column is not None:
            by_column = times_dense(self.columns.x, exported(self.by_column.weight))
            sums = by_column if sums is None else sums + by_column
        given = learnt = None
        if self.own.features is not None and self.own.encoded is not None:
            tables = exported(self.by_term.weight), exported(self.by_direction.weight)
            given = towers.FeatureInput(self.own.features, *tables)
            learnt = np.empty((0, self.config.factors), np.float32) if sums is None else sums
            sums = given.vectors(self.own.encoded)
            sums[: len(learnt)] += learnt
        layers = tuple(
            exported_layer(layer, "relu" if at < len(self.layers) else "identity")
            for at, layer in enumerate(self.layers, 1)
        )
        return towers.Tower(given, layers, self.length, learnt), sums

    def _bag(self, matrix: Matrix, table: Table, positions: Tensor) -> Tensor:
        rows = matrix.cut(positions)
        return bag_of_rows(drop(rows, self.config.dropout * self.training), table)


class _AtLength(torch.autograd.Function):
    """Scales each vector to a length, in a third of the passes that autograd would make."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, length: float) -> Tensor:
        scales = length / torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_min_(1e-12)
        ctx.length, scaled = length, vectors * scales
        ctx.save_for_backward(scaled, scales)
        result: Tensor = scaled
        return result

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, None]:
        scaled, scales = ctx.saved_tensors
        result = new_matrix(len(scaled), scaled.shape[1], scaled)
        along = torch.mul(outer[0], scaled, out=result).sum(1, keepdim=True) / -(ctx.length**2)
        return torch.addcmul(outer[0], scaled, along, out=result).mul_(scales), None
