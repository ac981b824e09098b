"""The first layer: a sparse batch times a table, at a cost that follows the entries."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.kernels.products import times_dense
from recsmith.neural.batches import Batch
from recsmith.neural.buffers import new_matrix
from recsmith.neural.table import Table


def bag_product(batch: Batch, table: Tensor) -> Tensor:
    """batch @ table"""
    if table.is_cuda:
        return functional.embedding_bag(
            batch.items,
            table,
            batch.offsets,
            mode="sum",
            per_sample_weights=batch.values,
            include_last_offset=True,
        )
    if not table.is_cpu:  # such as Apple's MPS, which has only the commonest operations
        return batch.row_sums(table.index_select(0, batch.items) * batch.values[:, None])
    rows = CSR(
        batch.offsets.numpy(),
        batch.items.numpy().astype(np.int32),
        batch.values.numpy(),
        len(table),
    )
    product: Tensor = _BagProduct.apply(table, rows.select(rows.values != 0))  # type: ignore[no-untyped-call]
    return product


def bag_of_rows(batch: Batch, table: Table) -> Tensor:
    """The same through only the rows that the batch names, so that only those are updated."""
    batch = batch.without_zeros()
    named, places = torch.unique(batch.items, return_inverse=True)
    return bag_product(batch._replace(items=places), table.rows(named))


class _BagProduct(torch.autograd.Function):
    """On a CPU, PyTorch's own embedding bag and its gradient take a quarter of a training step."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: CSR) -> Tensor:
        ctx.rows = rows
        return torch.from_numpy(times_dense(rows, table.detach().numpy()))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (gradient,) = gradients
        result = new_matrix(ctx.rows.width, gradient.shape[1], gradient)
        times_dense(ctx.rows.transposed(), gradient.contiguous().numpy(), result.numpy())
        return result, None
