"""The model that is being served, replaced whenever a whole new one has been saved.

It is loaded from a private copy of its folder: a model's files are memory-mapped, so overwriting
them would change its answers or kill the process.
"""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from recsmith.errors import RecsmithError
from recsmith.recommender import Recommender, load
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.files import is_remote
from recsmith.runtime.options import log
from recsmith.server import answers, schemas
from recsmith.server.metrics import RELOADS
from recsmith.server.restocking import restocked
from recsmith.server.shutdown import temporary_folder
from recsmith.store.folder import MANIFEST, through_copy

MISSING = "missing"
POLL_SECONDS = 0.25
BUCKET_POLL_SECONDS = 2.0  # each look is a request, which is paid for
MAX_RETRY_SECONDS = 60.0
QUICK_SECONDS = 0.001


class Served(NamedTuple):
    """A model that is `quick` answers a plain request sooner than a thread could take it over."""

    model: Recommender
    version: str
    quick: bool


class ModelReloader:
    """Holds the `served` model. `refused` is the version of a newer save that failed to load."""

    def __init__(self, folder: Path, shared: Path | None = None) -> None:
        self.folder, self.shared, self.refused = folder, shared, ""
        self.served: Served = self._open(newest=False)
        self._retry, self._pause, self._fingerprint = 0.0, POLL_SECONDS, 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = threading.Event()
        pause = BUCKET_POLL_SECONDS if is_remote(self.folder) else POLL_SECONDS

        def watch() -> None:
            while not stopped.wait(pause):
                self.poll()

        threading.Thread(target=watch, name="recsmith-watch", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def poll(self) -> None:
        version = version_of(self.folder)
        if version == self.served.version:
            self.refused = ""
        elif self._is_due(version):
            try:
                self.served, self.refused = self._open(newest=True), ""
            except Exception as error:  # whatever is wrong with it, the old one goes on
                if version != self.refused:
                    cause = error if isinstance(error, RecsmithError) else repr(error)
                    log.warning("Still serving the earlier model. %s", cause)
                    RELOADS.labels("refused").inc()
                self.refused, self._retry = version, time.monotonic() + self._pause
                self._pause = min(2 * self._pause, MAX_RETRY_SECONDS)
            else:
                log.info("Now serving %r, version %s.", self.served.model, self.served.version)
                RELOADS.labels("served").inc()

    def _is_due(self, version: str) -> bool:
        """A model that is being copied into place is refused at first. It is tried again as soon
        as its files stop changing, and otherwise after ever longer pauses.
        """
        earlier = self._fingerprint
        with suppress(OSError):
            files = map(Path.stat, [] if is_remote(self.folder) else self.folder.glob("arrays-*/*"))
            self._fingerprint = hash(frozenset((s.st_ino, s.st_size, s.st_ctime_ns) for s in files))
        if version != self.refused or self._fingerprint != earlier:
            self._retry, self._pause = 0.0, POLL_SECONDS
            return version != self.refused
        return time.monotonic() >= self._retry

    def _open(self, newest: bool) -> Served:
        """It has to answer once before it is served, which also loads its kernels."""
        changed = newest and restocked(self.served.model, self.folder)
        model, version = changed or load_copy(self.folder, self.shared, newest)
        (user,) = model.users.listed(model.history.indptr.searchsorted([1]) - 1)
        asked = schemas.Recommend.model_construct(user=user)
        answers.one_list(model, asked, SERIAL)
        if len(model.items) > 100_000:  # never quick, and a second answer would delay the start
            return Served(model, version, False)
        started = time.thread_time()
        answers.one_list(model, asked, SERIAL)
        return Served(model, version, time.thread_time() - started < QUICK_SECONDS)


def version_of(folder: Path) -> str:
    try:
        return xxh3_64_hexdigest((folder / MANIFEST).read_bytes())
    except OSError:
        return MISSING


def load_copy(source: Path, shared: Path | None, newest: bool) -> tuple[Recommender, str]:
    """The model and its version. Workers keep one copy in the folder `shared`.

    Without `newest`, the copy that is there will do, so a worker can start while `source` is being
    written.
    """
    try:
        if os.name != "posix":  # Windows lets nobody truncate or remove a mapped file
            return _load(source)
        if shared is not None:
            return _load_shared(source, shared, newest)
        with temporary_folder() as folder:  # the mappings outlive the names of their files
            return through_copy(source, folder / "model", _load)
    except OSError as error:
        loaded = _load(source)
        log.warning(
            "Cannot copy the model to a temporary folder (%s), so it is served from %s, and "
            "overwriting those files would stop the server; set TMPDIR to a folder with room.",
            error.strerror or error,
            source,
        )
        return loaded


def _load_shared(source: Path, shared: Path, newest: bool) -> tuple[Recommender, str]:
    from filelock import FileLock

    kept, draft = shared / "model", shared / "draft"
    with FileLock(shared / "lock"):
        if (version := version_of(kept)) != MISSING and (
            not newest or version == version_of(source)
        ):
            return _load(kept)
        try:
            loaded = through_copy(source, draft, _load)
            shutil.rmtree(kept, ignore_errors=True)
            draft.rename(kept)
            return loaded
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _load(folder: Path) -> tuple[Recommender, str]:
    version = version_of(folder)
    return load(folder), version
