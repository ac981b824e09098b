"""Bounded queues for the work of requests, each with threads of its own.

Requests are queued by cost, so that a cheap one never waits behind a costly one.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException

from recsmith.runtime.clock import now
from recsmith.server.schemas import Cost

T = TypeVar("T")

MAX_WAIT_SECONDS = 15
# Threads take turns with the event loop at the GIL, so each further one slows every answer.
N_THREADS = {Cost.PLAIN: 2, Cost.SMALL: 2, Cost.LARGE: 1}
MAX_QUEUED = {Cost.PLAIN: 1024, Cost.SMALL: 1024, Cost.LARGE: 64}

BUSY = "The server is busy or stopping; send the request again."


class OverloadedError(HTTPException):
    """The request was not worked on, and may be sent again."""

    def __init__(self) -> None:
        super().__init__(503, BUSY, {"Retry-After": "1"})


class Queues:
    """Is used from the event loop alone."""

    def __init__(self) -> None:
        self._n_queued = dict.fromkeys(Cost, 0)
        self._pools = {cost: ThreadPoolExecutor(N_THREADS[cost], "recsmith") for cost in Cost}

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
