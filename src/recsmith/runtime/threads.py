"""Parallel loops: serial kernels that release the GIL, on a pool that lives for one loop.

Unlike Numba's own parallel loops, this survives forks and concurrent callers, and its results do
not depend on the number of threads.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from recsmith.runtime.options import require_count

T = TypeVar("T")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_first_process = os.getpid()


def thread_count(limit: int | None = None) -> int:
    """The threads that the current job may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return limit or _limit.get() or cores or 1


def openmp_threads(limit: int | None) -> int:
    """The same for PyTorch and faiss. OpenMP's pool is lost in a fork, and using it would hang."""
    return thread_count(limit) if os.getpid() == _first_process else 1


def limit_threads(threads: int | None) -> AbstractContextManager[None]:
    """Hold our loops and BLAS to `threads`; None changes nothing."""
    return nullcontext() if threads is None else _limited(threads)


limit_blas = limit_threads


@contextmanager
def _limited(threads: int) -> Iterator[None]:
    require_count("threads", threads)
    token = _limit.set(threads)
    try:
        with blas_threads(threads):
            yield
    finally:
        _limit.reset(token)


@contextmanager
def torch_threads(limit: int | None) -> Iterator[None]:
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(min(usual, openmp_threads(limit)))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def in_blocks(work: Callable[[int, int], T], total: int, largest: int) -> list[T]:
    """Call `work(start, stop)` over `range(total)` in blocks of at most `largest`, in parallel."""
    if total <= largest:
        return [work(0, total)]
    blocks = [(start, min(start + largest, total)) for start in range(0, total, largest)]
    if thread_count() == 1:
        return [work(*block) for block in blocks]
    # A loop inside a worker stays on that worker: the cores are already taken.
    pool = ThreadPoolExecutor(thread_count(), initializer=_limit.set, initargs=(1,))
    try:
        return list(pool.map(lambda block: work(*block), blocks))
    finally:
        pool.shutdown(cancel_futures=True)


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
