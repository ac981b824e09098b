"""Where and for how long work runs. Whatever needs threads, a deadline or Ray is given an Executor.

Parallel loops are serial kernels that release the GIL, on a pool that lives for one loop. Unlike
Numba's own parallel loops, this survives forks and concurrent callers, and its results do not
depend on the number of threads.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from numba.core import event

from recsmith.runtime.clock import PAUSES, OutOfTimeError, now
from recsmith.runtime.cluster import Cluster, ray_cluster
from recsmith.runtime.options import Run
from recsmith.runtime.threads import limit_blas, thread_count

S = TypeVar("S")
T = TypeVar("T")

# A loop is given up early once it has run this long and needs this many times the time left.
SECONDS_TO_JUDGE_PACE = 1.0
HOPELESS_FACTOR = 2.0
TASKS_PER_CORE = 4


class Executor(NamedTuple):
    """So many threads until `deadline`, which is on the scale of `clock.now`, and perhaps Ray."""

    threads: int = 1
    deadline: float = math.inf
    cluster: Cluster | None = None

    @staticmethod
    def with_threads(limit: int | None = None) -> "Executor":
        """On so many of this machine's threads, or on all its cores."""
        return Executor(thread_count(limit))

    def within(self, seconds: float) -> "Executor":
        """With a deadline that is at most this far off."""
        return self._replace(deadline=min(self.deadline, now() + seconds))

    def local(self) -> "Executor":
        """For work that is too small to send to the cluster, or that it is busy beside."""
        return self._replace(cluster=None)

    def seconds_left(self) -> float:
        return self.deadline - now()

    def check_time(self) -> None:
        if self.seconds_left() < 0:
            raise OutOfTimeError

    def with_deadline(self, steps: Iterable[T], count: int) -> Iterator[T]:
        """Yield `count` steps of like cost, or raise once it is plain that they will not fit."""
        started = now()
        for done, step in enumerate(steps):
            taken, left = now() - started, self.seconds_left()
            needed = taken / max(done, 1) * (count - done - 1)
            is_judged = taken > SECONDS_TO_JUDGE_PACE and done > 1
            if left < 0 or (is_judged and needed > HOPELESS_FACTOR * left):
                raise OutOfTimeError(taken + needed if done else None)
            yield step

    def loop(self, steps: Sequence[T]) -> Iterator[T]:
        return self.with_deadline(steps, len(steps))

    def map(self, work: Callable[[int, int], T], total: int, block_size: int) -> list[T]:
        """Call `work(start, stop)` over `range(total)` in blocks, on this machine's threads."""
        if total <= block_size:
            return [work(0, total)]
        blocks = [(start, min(start + block_size, total)) for start in range(0, total, block_size)]
        if self.threads == 1:
            return [work(*block) for block in self.loop(blocks)]
        pool = ThreadPoolExecutor(self.threads)
        try:
            results = pool.map(lambda block: work(*block), blocks)
            return list(self.with_deadline(results, len(blocks)))
        finally:
            pool.shutdown(cancel_futures=True)

    def spread(
        self,
        work: Callable[[S, int, int], T],
        shared: S,
        total: int,
        block_size: int,
        keep: Callable[[int, T], None],
    ) -> None:
        """`keep(start, work(shared, start, stop))` over `range(total)`, on threads or the cluster.

        `work` sees the same blocks on both, so the result is the same.
        """
        if (cluster := self.cluster) is None or total <= block_size:
            self.map(lambda a, b: keep(a, work(shared, a, b)), total, block_size)
            return
        placed = cluster.put(shared)
        size = block_size * -(-total // (block_size * TASKS_PER_CORE * cluster.slots))
        starts, worker = range(0, total, size), Executor(cluster.cpus)
        waiting = [
            cluster.submit(_map_range, placed, worker, work, at, min(at + size, total), block_size)
            for at in starts
        ]
        try:
            for _ in self.loop(starts):
                for start, result in cluster.result(waiting[0]):
                    keep(start, result)
                del waiting[0]
        finally:
            for future in waiting:
                cluster.cancel(future)


SERIAL = Executor()


@contextmanager
def running(run: Run) -> Iterator[Executor]:
    """The executor for a job. BLAS is held to the same threads, and Ray runs, until it ends."""
    executor = Executor.with_threads(run.threads)
    with limit_blas(run.threads):
        if run.engine != "ray":
            yield executor
            return
        with ray_cluster(run.address, executor.threads):
            yield executor._replace(cluster=Cluster(run.trial_cpus, run.trial_gpus))


def _map_range(
    shared: S,
    executor: Executor,
    work: Callable[[S, int, int], T],
    first: int,
    last: int,
    block_size: int,
) -> list[tuple[int, T]]:
    return executor.map(
        lambda a, b: (first + a, work(shared, first + a, first + b)), last - first, block_size
    )


class _PauseWhileCompiling(event.Listener):  # type: ignore[misc]
    """Without it, a first trial would look too slow to go on."""

    def on_start(self, started: Any) -> None:
        PAUSES.start()

    def on_end(self, ended: Any) -> None:
        PAUSES.end()


event.register("numba:compile", _PauseWhileCompiling())
