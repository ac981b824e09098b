"""What every request passes: the clock, the host and token checks, and the limits on its body.

Starlette's own checks of the host and the body's size refuse in plain text, where we promise JSON.
"""

import asyncio
import ipaddress
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsmith.server.metrics import REQUESTS
from recsmith.server.queues import OverloadedError
from recsmith.server.schemas import LARGE_BODY_BYTES

WITHOUT_TOKEN = {"/", "/health", "/openapi.json"}
MAX_BODY_BYTES, MAX_HELD_BYTES = 4 << 20, 64 << 20
MAX_STALL_SECONDS, MAX_UPLOAD_SECONDS = 10, 60

TOO_LARGE = f"The body is over {MAX_BODY_BYTES >> 20} MB; send less at once."
STALLED = "The body did not arrive in time; send it again."


class MetricsMiddleware:
    """Times requests. Paths that are not in `paths` share one label, so labels stay few."""

    def __init__(self, app: ASGIApp, paths: Collection[str]) -> None:
        self.app, self.paths = app, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, send_noting_status)
        finally:
            path = scope["path"] if scope["path"] in self.paths else "other"
            REQUESTS.labels(path, status).observe(time.perf_counter() - started)


class AuthMiddleware:
    """Checks the token before the body is read, which a FastAPI dependency would do only after.

    With `local`, a request must name a loopback host, so that no web page can read the answers by
    pointing a name of its own at this machine.
    """

    def __init__(self, app: ASGIApp, token: str | None, local: bool) -> None:
        self.app, self.local = app, local
        self.expected = f"Bearer {token}".encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self.local and not _names_loopback(headers.get(b"host", b"localhost")):
            cause = "This server answers only as localhost; start it with --token or --no-token."
            return JSONResponse({"detail": cause}, 403)
        if (
            self.expected
            and scope["path"] not in WITHOUT_TOKEN
            and not secrets.compare_digest(headers.get(b"authorization", b""), self.expected)
        ):
            cause = "Send the token as the header Authorization: Bearer TOKEN."
            return JSONResponse({"detail": cause}, 401, {"WWW-Authenticate": "Bearer"})
        return None


class BodyLimitMiddleware:
    """Limits each body's size and time to arrive, and the bytes of all open requests together."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.n_held = app, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if float(dict(scope["headers"]).get(b"content-length", 0)) > MAX_BODY_BYTES:
            return await JSONResponse({"detail": TOO_LARGE}, 413)(scope, receive, send)
        n_bytes, deadline = 0, time.monotonic() + MAX_UPLOAD_SECONDS

        async def receive_within_limits() -> Message:
            nonlocal n_bytes
            try:
                async with asyncio.timeout(min(MAX_STALL_SECONDS, deadline - time.monotonic())):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, STALLED, {"Connection": "close"}) from None
            n_new = len(message.get("body", b""))
            n_bytes += n_new
            self.n_held += n_new
            if n_bytes > MAX_BODY_BYTES:
                raise HTTPException(413, TOO_LARGE)
            if n_bytes > LARGE_BODY_BYTES and self.n_held > MAX_HELD_BYTES:
                raise OverloadedError
            return message

        try:
            return await self.app(scope, receive_within_limits, send)
        finally:
            self.n_held -= n_bytes


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    return False
