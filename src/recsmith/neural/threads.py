"""Holding PyTorch to the job's threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from recsmith.runtime.threads import openmp_threads


@contextmanager
def torch_threads() -> Iterator[None]:
    usual = torch.get_num_threads()
    torch.set_num_threads(min(usual, openmp_threads()))
    try:
        yield
    finally:
        torch.set_num_threads(usual)
