"""How many threads there are, and the limits on those of BLAS, PyTorch and faiss."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController

from recsmith.runtime.options import require_count

_first_process = os.getpid()


def thread_count(limit: int | None = None) -> int:
    """`limit`, or else all the cores that the process may use."""
    if limit is not None:
        require_count("threads", limit)
        return limit
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def openmp_threads(limit: int | None) -> int:
    """The same for PyTorch and faiss. OpenMP's pool is lost in a fork, and using it would hang."""
    return thread_count(limit) if os.getpid() == _first_process else 1


def limit_blas(threads: int | None) -> AbstractContextManager[None]:
    """None changes nothing."""
    return nullcontext() if threads is None else blas_threads(thread_count(threads))


@contextmanager
def torch_threads(limit: int | None) -> Iterator[None]:
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(min(usual, openmp_threads(limit)))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


_blas_lock = threading.Lock()
_blas_limits: list[int] = []


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Limit BLAS. Its setting is process-wide, so among overlapping callers the lowest holds."""
    with _blas_lock:
        libraries, usual = _blas()
        _blas_limits.append(threads)
        libraries.limit(limits=min(_blas_limits))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.remove(threads)
            libraries.limit(limits=min(_blas_limits, default=usual))


def reserve_blas_buffers() -> None:
    """OpenBLAS maps them at its first product, and ends the process if there is no room by then."""
    import numpy as np
    from scipy.linalg.blas import dgemm

    square = np.ones((256, 256))
    dgemm(1.0, square, square @ square)


@cache
def _blas() -> tuple[ThreadpoolController, int]:
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, which must be loaded to be found
    libraries = ThreadpoolController().select(user_api="blas")
    return libraries, max((library["num_threads"] for library in libraries.info()), default=1)
