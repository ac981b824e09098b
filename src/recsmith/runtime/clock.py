"""Time limits. Every long loop runs through `with_deadline`, so any fit can be given up in time."""

import math
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from recsmith.errors import SettingError

T = TypeVar("T")

UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
# A loop is given up early once it has run this long and needs this many times the time left.
SECONDS_TO_JUDGE_PACE = 1.0
HOPELESS_FACTOR = 2.0

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class Pauses:
    """Time that counts against no limit and no model: work that is paid once, such as compiling."""

    def __init__(self) -> None:
        self._lock, self._open = threading.Lock(), 0
        self._state: tuple[float, float | None] = 0.0, None  # seconds so far, and the stopped time

    def now(self) -> float:
        paused, stopped = self._state
        return time.monotonic() - paused if stopped is None else stopped

    def start(self) -> None:
        with self._lock:
            self._open += 1
            self._state = self._state[0], self.now()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.start()
        try:
            yield
        finally:
            self.end()

    def end(self) -> None:
        with self._lock:
            self._open -= 1
            if self._open == 0:
                self._state = time.monotonic() - self.now(), None


PAUSES = Pauses()
now = PAUSES.now


class OutOfTimeError(Exception):
    """The work could not finish inside `time_limit`. Whoever set the limit catches it."""


def time_limit(seconds: float) -> AbstractContextManager[None]:
    return _until(min(_deadline.get(), now() + seconds))


def no_time_limit() -> AbstractContextManager[None]:
    return _until(math.inf)


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - now()


def check_time() -> None:
    if seconds_left() < 0:
        raise OutOfTimeError


def with_deadline(steps: Iterable[T], count: int) -> Iterator[T]:
    """Yield `count` steps of like cost, or raise once it is plain that they will not fit."""
    started = now()
    for done, step in enumerate(steps):
        taken, left = now() - started, seconds_left()
        can_judge = taken > SECONDS_TO_JUDGE_PACE and done > 1
        if left < 0 or (can_judge and taken / done * (count - done - 1) > HOPELESS_FACTOR * left):
            raise OutOfTimeError
        yield step


def parse_duration(budget: str | float) -> float:
    """Seconds, from a number of them or a text such as 90s, 5m or 1.5h."""
    match = re.fullmatch(r"(\d*\.?\d+) ?([a-z]*)", str(budget).strip().lower())
    if match is None or match[2] not in UNITS or float(match[1]) == 0:
        raise SettingError(f"Cannot read the budget {budget!r}; write it as 90s, 5m or 1h.")
    return float(match[1]) * UNITS[match[2]]
