"""Starting the server."""

import gc
import logging
import os
import socket
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from recsmith.errors import SettingError
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import log, require_count


def serve(
    model: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    token: str | None = None,
    no_token: bool = False,
) -> None:
    """Serve a saved model until stopped. Any address but loopback needs `token` or `no_token`."""
    require_extra("serve", "The server")
    require_count("workers", workers)
    gc.disable()  # collecting while the libraries load would delay the first answer by a tenth
    try:
        _serve(model, host, port, workers, token, no_token)
    finally:
        gc.enable()
        gc.unfreeze()


def _serve(
    model: str | os.PathLike[str],
    host: str,
    port: int,
    workers: int,
    token: str | None,
    no_token: bool,
) -> None:
    import uvicorn

    from recsmith.server.app import create_app
    from recsmith.server.gate import is_loopback

    if token is not None and not (
        token.isascii() and token.isprintable() and token.split() == [token]
    ):
        raise SettingError("The token must be one or more ASCII characters, with no space.")
    if not (is_loopback(host) or token or no_token):
        raise SettingError(
            f"On {host}, others could read what every user has; set --token (or RECSMITH_TOKEN), "
            "or pass --no-token."
        )
    app = create_app(model, token, not no_token)
    gc.freeze()  # and no later collection walks those, which would stall a request
    gc.enable()
    with _listening(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        log.info(
            "Serving %r at http://%s:%d",
            app.state.watched.served.model,
            shown,
            listener.getsockname()[1],
        )
        options: dict[str, Any] = {
            "log_level": "warning",
            "access_log": False,
            "ws": "none",
            "proxy_headers": False,
        }
        if workers == 1:
            uvicorn.Server(uvicorn.Config(app, **options)).run([listener])
        else:
            del app  # each worker maps the model itself
            factory = partial(_app_in_worker, Path(model).expanduser(), token, not no_token)
            _supervise(uvicorn.Config(factory, factory=True, workers=workers, **options), listener)


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SettingError(
            f"Cannot listen on {host}:{port} ({error}); choose another --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app_in_worker(*arguments: Any) -> Any:
    from recsmith.server.app import create_app

    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    return create_app(*arguments)


def _supervise(config: Any, listener: socket.socket) -> None:
    from uvicorn.supervisors import Multiprocess

    from recsmith.server.metrics import SHARED_FOLDER

    with tempfile.TemporaryDirectory(prefix="recsmith-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        try:
            Multiprocess(config, sockets=[listener]).run()
        finally:
            del os.environ[SHARED_FOLDER]
