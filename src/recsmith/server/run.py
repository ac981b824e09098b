"""Starting the server."""

import gc
import logging
import os
import re
import signal
import socket
import sys
import threading
from contextlib import ExitStack
from functools import partial
from multiprocessing import active_children
from pathlib import Path
from typing import Any

from recsmith.errors import SettingError
from recsmith.runtime.extras import require_extra
from recsmith.runtime.files import as_path
from recsmith.runtime.options import log, require_count
from recsmith.server import shutdown

# The event loop waits this long for the GIL at each step while a thread works. Python's is 0.005.
SWITCH_SECONDS = 0.0005
MAX_UNREAD_SECONDS = 60
UVICORN_OPTIONS: dict[str, Any] = {
    "log_level": "warning",
    "access_log": False,
    "ws": "none",
    "proxy_headers": False,
    "timeout_graceful_shutdown": shutdown.GRACE_SECONDS,
}


def serve(
    model: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    token: str | None = None,
    no_token: bool = False,
) -> None:
    """Serve a saved model over HTTP until the process is stopped.

    A new model that is saved to the same folder takes over without a restart.

    Args:
        model: The folder of a saved model.
        host: The address to listen on. Any but loopback needs `token` or `no_token`.
        port: The port to listen on; 0 takes a free one, which is logged.
        workers: The number of processes. They share one copy of the model in memory.
        token: A secret that requests must send as `Authorization: Bearer TOKEN`.
        no_token: Answer anyone who can reach the address, under any host name.

    Returns:
        None, once the server has stopped.

    Raises:
        MissingExtraError: The `serve` extra is not installed.
        SettingError: `workers` or `token` is invalid, `host` needs a token, or the address cannot
            be listened on.
        StoreError: The folder holds no model, or a damaged one.

    Example:
        >>> rs.serve("run/model", port=8000, workers=4)
    """
    require_extra("serve", "The server")
    require_count("workers", workers)
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise SettingError("The token must be one or more ASCII characters, with no space.")
    with ExitStack() as stack:
        stack.callback(gc.unfreeze)
        stack.callback(gc.enable)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        gc.disable()  # collecting while the libraries load would delay the first answer by a tenth
        sys.setswitchinterval(SWITCH_SECONDS)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            # uvicorn handles the signal while it runs, and passes it on when it has stopped.
            stack.enter_context(shutdown.on_sigterm(shutdown.exit_now))

        import uvicorn

        from recsmith.server.app import create_app
        from recsmith.server.middleware import is_loopback

        if not (is_loopback(host) or token or no_token):
            raise SettingError(
                f"On {host}, others could read what every user has; set --token (or "
                "RECSMITH_TOKEN), or pass --no-token."
            )
        shared = stack.enter_context(shutdown.temporary_folder()) if workers > 1 else None
        app = create_app(model, token, not no_token, shared)
        gc.freeze()  # no later collection walks what is loaded, which would stall a request
        gc.enable()
        listener = stack.enter_context(_listening(host, port))
        shown, port = f"[{host}]" if ":" in host else host, listener.getsockname()[1]
        log.info("Serving %r at http://%s:%d", app.state.reloader.served.model, shown, port)
        if shared is None:
            uvicorn.Server(uvicorn.Config(app, **UVICORN_OPTIONS)).run([listener])
        else:
            del app.state.reloader.served  # or this mapping would keep a replaced copy on the disk
            factory = partial(_app_in_worker, as_path(model), token, not no_token, shared)
            config = uvicorn.Config(factory, factory=True, workers=workers, **UVICORN_OPTIONS)
            _supervise(config, listener, shared)


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SettingError(
            f"Cannot listen on {host}:{port} ({error}); choose another --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # or an answer that is never read stays in memory
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * MAX_UNREAD_SECONDS)
    return listener


def _app_in_worker(*arguments: Any) -> Any:
    from recsmith.server.app import create_app

    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    return create_app(*arguments)


def _supervise(config: Any, listener: socket.socket, shared: Path) -> None:
    from uvicorn.supervisors import Multiprocess

    from recsmith.server.metrics import SHARED_FOLDER

    supervisor, others = Multiprocess(config, sockets=[listener]), set(active_children())
    stopping, stopped = threading.Event(), threading.Event()

    def kill_if_late() -> None:
        """uvicorn would wait without end for a worker that is stuck, or still loading."""
        if stopping.wait() and not stopped.wait(shutdown.KILL_SECONDS):
            for worker in set(active_children()) - others:
                worker.kill()
            shutdown.exit_now()

    threading.Thread(target=kill_if_late, name="recsmith-stop", daemon=True).start()
    os.environ[SHARED_FOLDER] = str(shared)
    try:
        with shutdown.on_sigterm(stopping.set):
            supervisor.run()
    finally:
        stopped.set()
        stopping.set()
        del os.environ[SHARED_FOLDER]
