"""When a log's events happened, in a way that no stray date and no quiet spell can bend."""

from functools import cached_property

import numpy as np

from recsmith.arrays import Doubles, Mask

DAY = 86_400.0
# Up to this share of the events, at either end, may be strays.
MAX_STRAY_SHARE = 0.05
# The short window, which finds strays, is a day or the usual time of so many events.
MIN_WINDOW_EVENTS = 32


class Timeline:
    """`start` and `end` enclose all events but those that could be strays."""

    def __init__(self, time: Doubles) -> None:
        self._times = np.sort(time)
        self._n_strays = int(MAX_STRAY_SHARE * len(time))
        self.start, self.end = map(float, self._times[[self._n_strays, -1 - self._n_strays]])
        self._now: dict[float, float] = {}

    @property
    def days(self) -> float:
        return (self.end - self.start) / DAY

    def now(self, days: float = 0) -> float:
        """The time that ages count back from, for something that looks `days` into the past.

        It is the last event before which the log was at least half as busy as it had lately been,
        both over those days and over a short window. Later events have the age 0.
        """
        if days not in self._now:
            busy = self._is_busy_lately & self._is_busy(days * DAY)
            latest = self._times[-len(busy) :][busy].max(initial=self.end)
            self._now[days] = float(latest)
        return self._now[days]

    @cached_property
    def _is_busy_lately(self) -> Mask:
        spacing = (self.end - self.start) / len(self._times)
        return self._is_busy(max(DAY, MIN_WINDOW_EVENTS * spacing))

    def _is_busy(self, window: float) -> Mask:
        """Of the latest events, of which strays are less than half, so that the median is sound."""
        times = self._times
        latest = times[-2 * self._n_strays - 1 :]
        counts = times.searchsorted(latest, "right") - times.searchsorted(latest - window)
        # Three standard deviations, so that chance alone does not make a small log look quiet.
        return np.asarray(counts + 3 * np.sqrt(counts) >= np.median(counts) / 2)
