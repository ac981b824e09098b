"""What every request passes: the token, the host, the size of its body, and the clock."""

import ipaddress
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsmith.server.metrics import REQUESTS
from recsmith.server.schemas import MOST_BODY_BYTES

WITHOUT_TOKEN = {"/", "/health", "/openapi.json"}
TOO_LARGE = f"The body is over {MOST_BODY_BYTES >> 20} MB; send less at once."


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


class Gate:
    """With `local`, a request must name a loopback host, so that no web page can read the answers
    by pointing a name of its own at this machine.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, local: bool, paths: Collection[str]
    ) -> None:
        self.app, self.local, self.paths = app, local, paths
        self.expected = token and f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, received = time.perf_counter(), 500, 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MOST_BODY_BYTES:
                raise HTTPException(413, TOO_LARGE)
            return message

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await (self._refusal(scope) or self.app)(scope, limited, noting)
        finally:
            path = scope["path"] if scope["path"] in self.paths else "other"
            REQUESTS.labels(path, status).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self.local and not _names_loopback(headers.get(b"host", b"localhost")):
            cause = "This server answers only as localhost; start it with --token or --no-token."
            return JSONResponse({"detail": cause}, 403)
        guarded = self.expected and scope["path"] not in WITHOUT_TOKEN
        if guarded and not secrets.compare_digest(
            headers.get(b"authorization", b""), self.expected or b""
        ):
            cause = "Send the token as the header Authorization: Bearer TOKEN."
            return JSONResponse({"detail": cause}, 401, {"WWW-Authenticate": "Bearer"})
        if float(headers.get(b"content-length", 0)) > MOST_BODY_BYTES:
            return JSONResponse({"detail": TOO_LARGE}, 413)
        return None


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    return False
