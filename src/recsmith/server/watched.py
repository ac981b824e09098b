"""The model that is being served, replaced whenever a whole new one has been saved."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from recsmith.errors import RecsmithError
from recsmith.recommender import Recommender
from recsmith.runtime.options import log
from recsmith.server import answers, schemas
from recsmith.server.copies import load_copy, version_of
from recsmith.server.metrics import RELOADS

SECONDS_BETWEEN_LOOKS = 0.25
MAX_SECONDS_BETWEEN_RETRIES = 60.0
QUICK_SECONDS = 0.001


class Served(NamedTuple):
    """A model that is `quick` answers a plain request sooner than a thread could take it over."""

    model: Recommender
    version: str
    quick: bool


class ModelReloader:
    def __init__(self, folder: Path, shared: Path | None = None) -> None:
        self.folder, self.shared, self.refused = folder, shared, ""
        self.served = self._opened(newest=False)
        self._retry, self._pause, self._fingerprint = 0.0, SECONDS_BETWEEN_LOOKS, 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(SECONDS_BETWEEN_LOOKS):
                self.look()

        threading.Thread(target=watch, name="recsmith-watch", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def look(self) -> None:
        version = version_of(self.folder)
        if version == self.served.version:
            self.refused = ""
        elif self._is_due(version):
            try:
                self.served, self.refused = self._opened(newest=True), ""
            except Exception as error:  # whatever is wrong with it, the old one goes on
                if version != self.refused:
                    cause = error if isinstance(error, RecsmithError) else repr(error)
                    log.warning("Still serving the earlier model. %s", cause)
                    RELOADS.labels("refused").inc()
                self.refused, self._retry = version, time.monotonic() + self._pause
                self._pause = min(2 * self._pause, MAX_SECONDS_BETWEEN_RETRIES)
            else:
                log.info("Now serving %r, version %s.", self.served.model, self.served.version)
                RELOADS.labels("served").inc()

    def _is_due(self, version: str) -> bool:
        """A model that is being copied into place is refused at first. It is tried again as soon
        as its files stop changing, and otherwise after ever longer pauses.
        """
        earlier = self._fingerprint
        with suppress(OSError):
            files = map(Path.stat, self.folder.glob("arrays-*/*"))
            self._fingerprint = hash(frozenset((s.st_ino, s.st_size, s.st_ctime_ns) for s in files))
        if version != self.refused or self._fingerprint != earlier:
            self._retry, self._pause = 0.0, SECONDS_BETWEEN_LOOKS
            return version != self.refused
        return time.monotonic() >= self._retry

    def _opened(self, newest: bool) -> Served:
        """It has to answer once before it is served, which also loads its kernels."""
        model, version = load_copy(self.folder, self.shared, newest)
        (user,) = model.users.listed(model.audience.views[0].indptr.searchsorted([1]) - 1)
        asked = schemas.Recommend.model_construct(user=user)
        answers.one_list(model, asked)
        if len(model.items) > 100_000:  # never quick, and a second answer would delay the start
            return Served(model, version, False)
        started = time.thread_time()
        answers.one_list(model, asked)
        return Served(model, version, time.thread_time() - started < QUICK_SECONDS)
