"""The clock by which budgets are kept."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from recsmith.errors import SettingError

UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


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
    """The work could not finish by its executor's deadline. Whoever set that catches it."""

    def __init__(self, seconds_needed: float | None = None) -> None:
        super().__init__()
        self.seconds_needed = seconds_needed  # for the whole job, if its pace was measured


def parse_duration(budget: str | float) -> float:
    """Seconds, from a number of them or a text such as 90s, 5m or 1.5h."""
    match = re.fullmatch(r"(\d*\.?\d+) ?([a-z]*)", str(budget).strip().lower())
    if match is None or match[2] not in UNITS or float(match[1]) == 0:
        raise SettingError(f"Cannot read the budget {budget!r}; write it as 90s, 5m or 1h.")
    return float(match[1]) * UNITS[match[2]]
