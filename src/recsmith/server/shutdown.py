"""Ending on SIGTERM in bounded time, and with no temporary folder left."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# After SIGTERM: until open requests are given up, and until workers are killed.
GRACE_SECONDS, KILL_SECONDS = 3, 4.2

_folders: set[str] = set()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="recsmith-", ignore_cleanup_errors=True) as folder:
        _folders.add(folder)
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)  # while it is still listed
            _folders.discard(folder)


def exit_now() -> None:
    """Waits for no thread, since one may be in the middle of a request or of a copy."""
    for folder in list(_folders):
        shutil.rmtree(folder, ignore_errors=True)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)  # a container's first process survives this
    os._exit(128 + signal.SIGTERM)


@contextmanager
def on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """Run `action` in place of the default, or else after the handler that is there."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.getsignal(signal.SIGTERM)

    def handle(*arguments: Any) -> None:
        if callable(usual):
            usual(*arguments)
        action()

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
