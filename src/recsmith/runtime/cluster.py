"""Running work on Ray: on this machine's cores, or on a cluster."""

import copy
import logging
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, TypeVar

from recsmith.errors import SettingError, TrainingError, first_line
from recsmith.runtime.clock import with_deadline
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import Run
from recsmith.runtime.threads import in_blocks, limit_threads, thread_count

S = TypeVar("S")
T = TypeVar("T")

TASKS_PER_CORE = 4
# Unless this is 0 when Ray is imported, Ray listens on the routable address, on Linux too.
MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"

_current: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


class Cluster:
    """A task whose worker is lost is run again by Ray, on another."""

    def __init__(self, cpus: int, gpus: float) -> None:
        import ray

        self._ray, self.cpus, self.gpus = ray, cpus, gpus
        self._task = ray.remote(num_cpus=cpus)(_perform)
        # A worker holds on to a GPU's memory, so it ends after one task there.
        self._gpu_task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=1)(_perform)
        if not any(
            node["Resources"].get("CPU", 0) >= cpus and node["Resources"].get("GPU", 0) >= gpus
            for node in ray.nodes()
            if node["Alive"]
        ):
            raise SettingError(
                f"No node has {cpus} CPUs and {gpus:g} GPUs; lower --trial-cpus or --trial-gpus."
            )

    @property
    def slots(self) -> int:
        """How many tasks can run at once now."""
        there = self._ray.cluster_resources()
        by_gpus = there.get("GPU", 0) / self.gpus if self.gpus else float("inf")
        return max(1, int(min(there.get("CPU", 0) / self.cpus, by_gpus)))

    def put(self, shared: Any) -> Any:
        """Place what many tasks need in the object store, once."""
        return self._ray.put(shared)

    def submit(
        self, work: Callable[..., T], placed: Any, *arguments: Any, gpu: bool = False
    ) -> "Future[T]":
        """`work(shared, *arguments)`. A worker keeps its `shared` from one task to the next.

        With `gpu`, the task reserves its share of one, if any was asked for.
        """
        remote = self._gpu_task if gpu and self.gpus else self._task
        task = remote.remote(work, [placed], self.cpus, arguments)
        future: Future[T] = task.future()
        future.task = task  # type: ignore[attr-defined]
        return future

    def result(self, future: "Future[T]") -> T:
        try:
            return future.result()
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise TrainingError(f"Ray lost a task ({first_line(error)}).") from error

    def cancel(self, future: "Future[Any]") -> None:
        if not future.done():
            self._ray.cancel(future.task, force=True)  # type: ignore[attr-defined]


def current_cluster() -> Cluster | None:
    return _current.get()


@contextmanager
def running(run: Run) -> Iterator[None]:
    """Hold a job to its threads, and give it its engine."""
    with limit_threads(run.threads):
        if run.engine != "ray" or current_cluster() is not None:
            yield
            return
        with ray_cluster(run.address):
            token = _current.set(Cluster(run.trial_cpus, run.trial_gpus))
            try:
                yield
            finally:
                _current.reset(token)


@contextmanager
def on_this_machine() -> Iterator[None]:
    """For work that is too small to send, or that the cluster is busy beside."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def spread(
    work: Callable[[S, int, int], T],
    shared: S,
    total: int,
    largest: int,
    keep: Callable[[int, T], None],
) -> None:
    """`keep(start, work(shared, start, stop))` over `range(total)`, on threads or on the cluster.

    `work` sees the same blocks of at most `largest` on both, so the result is the same.
    """
    cluster = current_cluster()
    if cluster is None or total <= largest:
        in_blocks(lambda start, stop: keep(start, work(shared, start, stop)), total, largest)
        return
    placed = cluster.put(shared)
    size = largest * -(-total // (largest * TASKS_PER_CORE * cluster.slots))
    starts = range(0, total, size)
    waiting = [
        cluster.submit(_each_block, placed, work, start, min(start + size, total), largest)
        for start in starts
    ]
    try:
        for _ in with_deadline(starts, len(starts)):
            for start, result in cluster.result(waiting[0]):
                keep(start, result)
            del waiting[0]
    finally:
        for future in waiting:
            cluster.cancel(future)


def _each_block(
    shared: S, work: Callable[[S, int, int], T], first: int, last: int, largest: int
) -> list[tuple[int, T]]:
    return in_blocks(
        lambda a, b: (first + a, work(shared, first + a, first + b)), last - first, largest
    )


def _perform(
    work: Callable[..., T], placed: list[Any], threads: int, arguments: tuple[Any, ...]
) -> T:
    with limit_threads(threads):
        return work(_fetched(placed[0]), *arguments)


@lru_cache(1)
def _fetched(placed: Any) -> Any:
    import ray

    # Ray's arrays are read-only, and Numba would compile every kernel again for those.
    return copy.deepcopy(ray.get(placed))


@contextmanager
def ray_cluster(address: str | None = None) -> Iterator[None]:
    """Use the given Ray cluster, or the one already joined, or start a private one on loopback."""
    require_extra("ray", "The engine ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None and "ray" not in sys.modules:
        os.environ[MULTI_NODE] = "0"
    import ray

    if ray.is_initialized():
        yield
        return
    if address is None and not ip_address(ray.util.get_node_ip_address()).is_loopback:
        raise SettingError(
            "Ray has been imported already, and would let anyone on the network run code here; "
            f"set {MULTI_NODE}=0 before that import, or call ray.init() yourself."
        )
    private = {"num_cpus": thread_count(), "include_dashboard": False}
    try:
        # Without "local", Ray would join any cluster that happens to be running.
        ray.init(
            address or "local",
            logging_level=logging.WARNING,
            log_to_driver=False,
            **({} if address else private),
        )
    except (OSError, ValueError) as error:
        raise SettingError(f"Cannot reach Ray at {address} ({error}); check --address.") from error
    try:
        yield
    finally:
        ray.shutdown()
