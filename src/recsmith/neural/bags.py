"""The first layer: a sparse batch times a table, at a cost that follows the entries."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsmith.kernels.products import times_dense
from recsmith.kernels.rows import Rows
from recsmith.neural.batches import Batch


def bag_product(batch: Batch, table: Tensor) -> Tensor:
    """batch @ table"""
    if table.is_cuda:
        return _embedding_bag(batch, table)
    product: Tensor = _BagProduct.apply(table, batch)  # type: ignore[no-untyped-call]
    return product


def _embedding_bag(batch: Batch, table: Tensor) -> Tensor:
    return functional.embedding_bag(
        batch.items,
        table,
        batch.offsets,
        mode="sum",
        per_sample_weights=batch.values,
        include_last_offset=True,
    )


class _BagProduct(torch.autograd.Function):
    """On a CPU, PyTorch's own gradient of an embedding bag takes a quarter of a training step."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, batch: Batch) -> Tensor:
        ctx.batch, ctx.items = batch, len(table)
        return _embedding_bag(batch, table)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        batch, (gradient,) = ctx.batch, gradients
        rows = Rows(
            batch.offsets.numpy(),
            batch.items.numpy().astype(np.int32),
            batch.values.numpy(),
            ctx.items,
        )
        result = gradient.new_empty(ctx.items, gradient.shape[1])
        times_dense(rows.transposed(), gradient.contiguous().numpy(), result.numpy())
        return result, None
