"""The model that is being served, replaced whenever a whole new one has been saved."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from recsmith.errors import RecsmithError
from recsmith.recommender import Recommender, load
from recsmith.runtime.options import log
from recsmith.server import answers, schemas
from recsmith.server.metrics import RELOADS
from recsmith.store import MANIFEST

SECONDS_BETWEEN_LOOKS = 0.25
# A model that is being copied into place is damaged at first, and whole later.
SECONDS_BETWEEN_RETRIES = 5.0
QUICK_SECONDS = 0.001


class Served(NamedTuple):
    """A model that is `quick` answers a plain request sooner than a thread could take it over."""

    model: Recommender
    version: str
    quick: bool


class Watched:
    def __init__(self, folder: Path) -> None:
        self.folder, self.refused = folder, ""
        self.served = self._opened(self._version())
        self._retry = 0.0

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
        version = self._version()
        if version == self.served.version:
            self.refused = ""
        elif version != self.refused or time.monotonic() >= self._retry:
            try:
                self.served, self.refused = self._opened(version), ""
            except Exception as error:  # whatever is wrong with it, the old one goes on
                if version != self.refused:
                    cause = error if isinstance(error, RecsmithError) else repr(error)
                    log.warning("Still serving the earlier model. %s", cause)
                    RELOADS.labels("refused").inc()
                self.refused, self._retry = version, time.monotonic() + SECONDS_BETWEEN_RETRIES
            else:
                log.info("Now serving %r, version %s.", self.served.model, version)
                RELOADS.labels("served").inc()

    def _version(self) -> str:
        try:
            return xxh3_64_hexdigest((self.folder / MANIFEST).read_bytes())
        except OSError:
            return "missing"

    def _opened(self, version: str) -> Served:
        """It has to answer once before it is served, which also loads its kernels."""
        model = load(self.folder)
        (user,) = model.users.listed(model.audience.views[0].indptr.searchsorted([1]) - 1)
        asked = schemas.Recommend.model_construct(user=user)
        answers.one_list(model, asked)
        if len(model.items) > 100_000:  # never quick, and a second answer would delay the start
            return Served(model, version, False)
        started = time.thread_time()
        answers.one_list(model, asked)
        return Served(model, version, time.thread_time() - started < QUICK_SECONDS)
