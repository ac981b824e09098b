"""When a log's events happened, in a way that no stray date and no quiet spell can bend."""

import numpy as np

from recsmith.arrays import Doubles, Mask

DAY = 86_400.0
# Up to this share of the events, at either end, may be strays.
MAX_STRAY_SHARE = 0.05
# The short window, which finds strays, is a day or the usual time of so many events.
MIN_WINDOW_EVENTS = 32
LONG_GAP_WINDOWS = 7


class Timeline:
    """`start` and `end` enclose all events but those that could be strays."""

    def __init__(self, time: Doubles) -> None:
        self._times = np.sort(time)
        n_strays = int(MAX_STRAY_SHARE * len(time))
        self.start, self.end = map(float, self._times[[n_strays, -1 - n_strays]])
        self._latest = self._times[-2 * n_strays - 1 :]  # so that their median is sound
        spacing = (self.end - self.start) / len(time)
        self._short_window = max(DAY, MIN_WINDOW_EVENTS * spacing)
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
            window, latest = max(days * DAY, self._short_window), self._latest
            busy = self._is_busy(self._short_window) & self._is_busy(days * DAY)
            # However many they are, events of one moment after a long gap are no resumed trade.
            gaps = np.diff(latest, prepend=latest[0])
            is_late_gap = (gaps > LONG_GAP_WINDOWS * self._short_window) & (latest > self.end)
            resumed = np.maximum.accumulate(np.where(is_late_gap, latest, -np.inf))
            busy &= latest - resumed >= window / 2
            self._now[days] = float(latest[busy].max(initial=self.end))
        return self._now[days]

    def _is_busy(self, window: float) -> Mask:
        times, latest = self._times, self._latest
        counts = times.searchsorted(latest, "right") - times.searchsorted(latest - window)
        # Three standard deviations, so that chance alone does not make a small log look quiet.
        return np.asarray(counts + 3 * np.sqrt(counts) >= np.median(counts) / 2)


def format_time(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ")
