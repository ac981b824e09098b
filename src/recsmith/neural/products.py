"""The matrix products of a training step, and the memory that they reuse from step to step.

On a CPU, fresh pages for each large temporary would take a fifth of a step's time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.kernels.products import dots_at, times_dense
from recsmith.neural.batches import Batch
from recsmith.neural.network import Table

BAND = 1024

_step: ContextVar[tuple[dict[int, Tensor], Iterator[int]] | None] = ContextVar("step", default=None)


def bag_product(batch: Batch, table: Tensor) -> Tensor:
    """Multiply a sparse batch by a table, at a cost proportional to the batch's entries.

    Args:
        batch: The histories.
        table: A vector for each item.

    Returns:
        `batch @ table`, with a row for each user.

    Example:
        >>> hidden = bag_product(unit_length(batch), self.inputs).relu()
    """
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
    rows = _as_csr(batch, len(table))
    product: Tensor = _BagProduct.apply(table, rows.select(rows.values != 0))  # type: ignore[no-untyped-call]
    return product


def bag_of_rows(batch: Batch, table: Table) -> Tensor:
    """Like `bag_product`, but only the rows that the batch names are read and updated."""
    batch = batch.without_zeros()
    named, places = torch.unique(batch.items, return_inverse=True)
    return bag_product(batch._replace(items=places), table.rows(named))


def pair_product(users: Tensor, items: Tensor, events: Batch) -> Tensor:
    """The entries of `events` in `users @ items.T`."""
    if not items.is_cpu:
        return (users.index_select(0, events.rows) * items.index_select(0, events.items)).sum(1)
    product: Tensor = _PairProduct.apply(users, items, _as_csr(events, len(items)))  # type: ignore[no-untyped-call]
    return product


def _as_csr(batch: Batch, width: int) -> CSR:
    return CSR(
        batch.offsets.numpy(), batch.items.numpy().astype(np.int32), batch.values.numpy(), width
    )


class _PairProduct(torch.autograd.Function):
    """Makes no copy of a vector for each event, as PyTorch's own operations would."""

    @staticmethod
    def forward(ctx: Any, users: Tensor, items: Tensor, events: CSR) -> Tensor:
        left, right = (each.detach().contiguous().numpy() for each in (users, items))
        ctx.events, ctx.vectors = events, (left, right)
        found = users.new_empty(len(events.indices))
        dots_at(left, right, events, found.numpy())
        return found

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (users, items), gradient = ctx.vectors, gradients[0].contiguous().numpy()
        rows = ctx.events._replace(values=gradient).select(gradient != 0)
        of_items = new_matrix(len(items), items.shape[1], gradients[0])
        times_dense(rows.transposed(), users, of_items.numpy())
        return torch.from_numpy(times_dense(rows, items)), of_items, None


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


@contextmanager
def reusing(buffers: dict[int, Tensor]) -> Iterator[None]:
    """Within this, the nth new matrix takes the memory of the nth of the step before."""
    token = _step.set((buffers, count()))
    try:
        yield
    finally:
        _step.reset(token)


def new_matrix(rows: int, columns: int, like: Tensor) -> Tensor:
    step = _step.get()
    if step is None or not like.is_cpu:  # a GPU's allocator keeps its memory anyway
        return like.new_empty(rows, columns)
    buffers, at, size = step[0], next(step[1]), rows * columns
    if at not in buffers or len(buffers[at]) < size or buffers[at].dtype != like.dtype:
        buffers[at] = like.new_empty(size)
    return buffers[at][:size].view(rows, columns).detach()


def product(left: Tensor, right: Tensor) -> Tensor:
    out = new_matrix(len(left), right.shape[1], left)
    # MKL takes a third longer over a wide result whose rows do not start on cache lines.
    band = (
        BAND
        if out.shape[1] % 16 and left.is_cpu and left.dtype == torch.float32
        else max(out.shape[1], 1)
    )
    for part, into in zip(torch.split(right, band, 1), torch.split(out, band, 1), strict=True):
        torch.mm(left, part, out=into)
    return out
