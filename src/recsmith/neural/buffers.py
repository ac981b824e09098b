"""Memory for the large temporaries of a step. Fresh pages for each would cost a fifth of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

import torch
from torch import Tensor

BAND = 1024

_step: ContextVar[tuple[dict[int, Tensor], Iterator[int]] | None] = ContextVar("step", default=None)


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
    band = BAND if out.shape[1] % 16 and left.is_cpu else max(out.shape[1], 1)
    for part, into in zip(torch.split(right, band, 1), torch.split(out, band, 1), strict=True):
        torch.mm(left, part, out=into)
    return out
