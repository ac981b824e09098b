"""What every request passes: the token, the host, the size of its body, and the clock."""

import ipaddress
import secrets
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from urllib.parse import urlsplit

from prometheus_client import Histogram
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsmith.server.metrics import REQUESTS
from recsmith.server.posts import Post, refusal
from recsmith.server.schemas import MAX_BODY_BYTES, TOO_LARGE

WITHOUT_TOKEN = {"/", "/health", "/openapi.json"}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


class AuthMiddleware:
    """With `local`, a request must name a loopback host, so that no web page can read the answers
    by pointing a name of its own at this machine.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        local: bool,
        paths: Collection[str],
        posts: Mapping[str, Post],
    ) -> None:
        self.app, self.local, self.paths, self.posts = app, local, paths, posts
        self.expected = token and f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500
        post = self.posts.get(scope["path"]) if scope["method"] == "POST" else None

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await (self._refusal(scope) or post or self.app)(scope, receive, noting)
        finally:
            path = scope["path"] if scope["path"] in self.paths else "other"
            _timer(path, status).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if self.local and not _names_loopback(headers.get(b"host", b"localhost")):
            cause = "This server answers only as localhost; start it with --token or --no-token."
            return refusal(cause, 403)
        guarded = self.expected and scope["path"] not in WITHOUT_TOKEN
        if guarded and not secrets.compare_digest(
            headers.get(b"authorization", b""), self.expected or b""
        ):
            cause = "Send the token as the header Authorization: Bearer TOKEN."
            return refusal(cause, 401, {"WWW-Authenticate": "Bearer"})
        if float(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return refusal(TOO_LARGE, 413)
        return None


@cache
def _timer(path: str, status: int) -> Histogram:
    return REQUESTS.labels(path, status)


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    return False
