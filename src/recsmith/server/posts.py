"""The routes that ask the model something, as plain ASGI: FastAPI's layers would take a third."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from recsmith.errors import RecsmithError
from recsmith.recommender import Recommender
from recsmith.runtime.clock import OutOfTimeError, time_limit
from recsmith.server import answers, schemas
from recsmith.server.queues import OverloadedError, Queues
from recsmith.server.schemas import Cost
from recsmith.server.watched import ModelReloader

QUICK_BODY_BYTES, QUICK_FIELDS = 2000, {"user", "history", "k", "exclude", "repeats"}
MEDIUM_BODY_BYTES, LARGE_BODY_BYTES = 16 << 10, 128 << 10
MAX_WORK_SECONDS = 5
MAX_STALL_SECONDS, MAX_UPLOAD_SECONDS = 10, 60
RETRY_AFTER_SECONDS = 1

BUSY = "The server is busy or stopping; send the request again."
STALLED = "The body did not arrive in time; send it again."
TOO_SLOW = (
    f"The request needs more than {MAX_WORK_SECONDS} seconds of work; ask for fewer lists at once, "
    "a lower k or shorter histories, or leave out reasons, diversity or cap."
)


@dataclass(frozen=True)
class Post:
    watched: ModelReloader
    queues: Queues
    asks: type[schemas.Asking]
    gives: type[BaseModel]
    work: Callable[[Recommender, Any], answers.Json]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()
        try:
            response = await self._read(receive, body) or await self._response(body)
        except ValidationError as error:
            response = refusal(_cause(error))
        except RecsmithError as error:
            response = refusal(str(error))
        except OutOfTimeError:
            response = refusal(TOO_SLOW)
        except (OverloadedError, asyncio.CancelledError):  # uvicorn cancels when it stops
            response = refusal(BUSY, 503, {"Retry-After": str(RETRY_AFTER_SECONDS)})
        finally:
            self.queues.n_bytes -= len(body)
        await response(scope, receive, send)

    async def _read(self, receive: Receive, body: bytearray) -> Response | None:
        """Fill `body`, or return a refusal."""
        deadline = time.monotonic() + MAX_UPLOAD_SECONDS
        while True:
            try:
                async with asyncio.timeout(min(MAX_STALL_SECONDS, deadline - time.monotonic())):
                    message = await receive()
            except TimeoutError:
                return refusal(STALLED, 408, {"Connection": "close"})
            body += (chunk := message.get("body", b""))
            self.queues.n_bytes += len(chunk)
            if len(body) > schemas.MAX_BODY_BYTES:
                return refusal(schemas.TOO_LARGE, 413)
            if len(body) > LARGE_BODY_BYTES:
                self.queues.require_room()
            if not message.get("more_body"):
                return None

    async def _response(self, body: bytearray) -> Response:
        parse = self.asks.model_validate_json
        if len(body) > LARGE_BODY_BYTES:  # even parsing it would stall the event loop
            return await self.queues.run(Cost.LARGE, lambda: self._in_time(parse(body)))
        asked, served = parse(body), self.watched.served
        if served.quick and len(body) < QUICK_BODY_BYTES and asked.model_fields_set <= QUICK_FIELDS:
            return self._answer(served.model, asked)
        cost = asked.cost()
        if len(body) > MEDIUM_BODY_BYTES:
            cost = Cost.SMALL if cost is Cost.PLAIN else Cost.LARGE
        return await self.queues.run(cost, lambda: self._in_time(asked))

    def _in_time(self, asked: BaseModel) -> Response:
        with time_limit(MAX_WORK_SECONDS):
            return self._answer(self.watched.served.model, asked)

    def _answer(self, model: Recommender, asked: BaseModel) -> Response:
        return Response(to_json(self.work(model, asked)), media_type="application/json")


def posts_of(watched: ModelReloader) -> dict[str, Post]:
    routes: dict[str, Any] = {
        "/recommend": (schemas.Recommend, schemas.Recommendation, answers.one_list),
        "/recommend/batch": (schemas.RecommendBatch, schemas.Recommendations, answers.batch),
        "/similar": (schemas.Similar, schemas.Items, answers.similar),
        "/explain": (schemas.Explain, schemas.Explanation, answers.explanation),
        "/search": (schemas.Search, schemas.Items, answers.search),
    }
    queues = Queues()
    return {path: Post(watched, queues, *route) for path, route in routes.items()}


def refusal(cause: str, status: int = 422, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": cause}, status, headers)


def _cause(error: ValidationError) -> str:
    first = error.errors(include_input=False, include_url=False)[0]
    place = ".".join(str(part) for part in first["loc"] if "constrained" not in str(part))
    return f"{place[:100] or 'The body'}: {first['msg'].removeprefix('Value error, ')}."
