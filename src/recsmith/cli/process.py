"""The command as a process of its own, which may do what a library call must not."""

import argparse
import gc
import io
import os
import signal
import socket
import sys
import threading
import time

from recsmith.runtime.clock import now
from recsmith.runtime.files import is_writing
from recsmith.runtime.urls import redact

INTERRUPTED = 128 + signal.SIGINT
SECONDS_TO_UNWIND = 1.2
# Importing the libraries makes many objects and little garbage. Python's own threshold is 700.
OBJECTS_BETWEEN_COLLECTIONS = 100_000

#: When the command began, before its imports; None if it was called from Python.
started: float | None = None


def run() -> None:
    global started
    started = now()
    _limit_native_pools()
    _spare_address_space()
    _encode_any_text()
    sys.argv[1:2] = map(redact, sys.argv[1:2])  # Click repeats a URL that stands for the command
    if sys.argv[1:2] != ["serve"]:  # a server finishes its requests, and must never pause long
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        _end_soon_after_ctrl_c()
    try:
        from recsmith.cli.main import main

        main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or shutting down would walk them all, for up to half a second


def _encode_any_text() -> None:
    """Files and pipes get UTF-8. A terminal keeps its encoding, and shows the rest as escapes."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _limit_native_pools() -> None:
    """BLAS, OpenMP and Arrow size theirs as they are imported, and BLAS's spins on every core."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--threads", nargs="?")
    threads = parser.parse_known_args()[0].threads or ""
    if threads.isdecimal() and int(threads) > 0:
        for library in ("OMP", "OPENBLAS", "MKL"):
            os.environ[f"{library}_NUM_THREADS"] = str(min(int(threads), os.cpu_count() or 1))


def _spare_address_space() -> None:
    """Arrow's own allocator reserves a gigabyte at once, which counts against `ulimit -v`."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _end_soon_after_ctrl_c() -> None:
    """Python hears a signal only between native calls, and one sort can take many seconds."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while heard.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(SECONDS_TO_UNWIND)
        while is_writing():  # that removes its own draft
            time.sleep(0.01)
        if sys.stderr.isatty():
            os.write(sys.stderr.fileno(), b"\x1b[?25h\n")  # a progress bar hides the cursor
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, name="recsmith-ctrl-c", daemon=True).start()
