"""Running work on Ray: on this machine's cores, or on a cluster."""

import copy
import logging
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, TypeVar

from recsmith.errors import SettingError, TrainingError, first_line
from recsmith.runtime.extras import require_extra
from recsmith.runtime.threads import limit_blas, thread_count

T = TypeVar("T")

# Unless this is 0 when Ray is imported, Ray listens on the routable address, on Linux too.
MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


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


def _perform(
    work: Callable[..., T], placed: list[Any], threads: int, arguments: tuple[Any, ...]
) -> T:
    with limit_blas(threads):
        return work(_fetched(placed[0]), *arguments)


@lru_cache(1)
def _fetched(placed: Any) -> Any:
    import ray

    # Ray's arrays are read-only, and Numba would compile every kernel again for those.
    return copy.deepcopy(ray.get(placed))


@contextmanager
def ray_cluster(address: str | None = None, threads: int | None = None) -> Iterator[None]:
    """Keep one Ray cluster for all the jobs inside the block, instead of one for each.

    Args:
        address: Of a running cluster. By default, the one already joined or a private one on
            loopback.
        threads: The CPUs of a private cluster; all by default.

    Yields:
        Nothing. A cluster that was started or joined here is left at the end.

    Raises:
        MissingExtraError: Ray is not installed.
        SettingError: The cluster cannot be reached, or a private one would not be private.

    Example:
        >>> with rs.ray_cluster():
        ...     verdict = rs.compare(split, engine="ray")
    """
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
    private = {"num_cpus": thread_count(threads), "include_dashboard": False}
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
