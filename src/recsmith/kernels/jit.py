"""The one way in which kernels are compiled, and run side by side.

A kernel that Python calls fills the arrays that it is given, and returns none: Numba runs Python
code to hand an array back, and crashes if Ctrl-C arrives there.

A kernel passes another `int(np.int64(0))` and not `0`, also as the first value of a counter: Numba
compiles a function once more for each literal constant that it is called with.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar, cast

import numba
from numba.core import event

from recsmith.runtime.options import log

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S")
T = TypeVar("T")


class Pool(Protocol):
    """Runs the loops of a kernel. Where, and whether to the end, is the caller's business."""

    @property
    def threads(self) -> int: ...

    def loop(self, steps: Sequence[T]) -> Iterator[T]:
        """The steps, one after another."""

    def map(self, work: Callable[[int, int], T], total: int, block_size: int) -> list[T]:
        """`work(start, stop)` for each block of `range(total)`. They share memory."""

    def spread(
        self,
        work: Callable[[S, int, int], T],
        shared: S,
        total: int,
        block_size: int,
        keep: Callable[[int, T], None],
    ) -> None:
        """`keep(start, work(shared, start, stop))` for each block. They may share no memory."""


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL. Arithmetic keeps its written order."""
    return _compile(function)


def simd_kernel(function: F) -> F:
    """Like `kernel`, but sums may be reordered and fused so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: F, **options: Any) -> F:
    jit = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return cast(F, jit(cache=True)(function))
    except RuntimeError:  # no writable folder: compile in every process
        return cast(F, jit()(function))


class _Compiling(event.Listener):  # type: ignore[misc]
    """Says why the first call takes long."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("recsmith"):
            self.announced = True
            log.info("Compiling kernels for this machine, which happens once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Compiling())
