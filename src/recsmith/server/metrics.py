"""Prometheus metrics, summed over all workers."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_registry = CollectorRegistry()
REQUESTS = Histogram(
    "recsmith_request_seconds",
    "Time to answer a request.",
    ["path", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
    registry=_registry,
)
FALLBACKS = Counter("recsmith_fallbacks", "Lists that fell back on popularity.", registry=_registry)
RELOADS = Counter("recsmith_reloads", "Newly saved models.", ["outcome"], registry=_registry)


def exposition() -> bytes:
    if SHARED_FOLDER not in os.environ:
        return generate_latest(_registry)
    everyone = CollectorRegistry()
    multiprocess.MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
    return generate_latest(everyone)
