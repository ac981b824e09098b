"""Bounded queues for the work of requests, each with threads of its own.

Requests are queued by cost, so that a cheap one never waits behind a costly one.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from recsmith.runtime.clock import now
from recsmith.server.schemas import Cost

T = TypeVar("T")

MAX_WAIT_SECONDS = 15
MAX_QUEUED_BYTES = 64 << 20
# Threads take turns with the event loop at the GIL, so each further one slows every answer.
N_THREADS = {Cost.PLAIN: 2, Cost.SMALL: 2, Cost.LARGE: 1}
MAX_QUEUED = {Cost.PLAIN: 1024, Cost.SMALL: 1024, Cost.LARGE: 64}


class OverloadedError(Exception):
    """The request was not worked on, and may be sent again."""


class Queues:
    """Is used from the event loop alone. `n_bytes` counts bodies from their first byte on."""

    def __init__(self) -> None:
        self.n_bytes = 0
        self._n_queued = dict.fromkeys(Cost, 0)
        self._pools = {cost: ThreadPoolExecutor(N_THREADS[cost], "recsmith") for cost in Cost}

    def require_room(self) -> None:
        if self.n_bytes > MAX_QUEUED_BYTES:
            raise OverloadedError

    async def run(self, cost: Cost, work: Callable[[], T]) -> T:
        if self._n_queued[cost] >= MAX_QUEUED[cost]:
            raise OverloadedError
        deadline = now() + MAX_WAIT_SECONDS

        def unless_late() -> T:
            if now() > deadline:
                raise OverloadedError
            return work()

        self._n_queued[cost] += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pools[cost], unless_late)
        finally:
            self._n_queued[cost] -= 1
