"""The routes that ask the model something, as plain ASGI: FastAPI's layers would take a third."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from recsmith.errors import RecsmithError
from recsmith.recommender import Recommender
from recsmith.server import answers, schemas
from recsmith.server.watched import Watched

QUICK_BODY_BYTES, QUICK_FIELDS = 2000, {"user", "history", "k", "exclude", "repeats"}


@dataclass(frozen=True)
class Post:
    watched: Watched
    asks: type[BaseModel]
    gives: type[BaseModel]
    work: Callable[[Recommender, Any], answers.Json]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body, more = bytearray(), True
        while more and len(body) <= schemas.MOST_BODY_BYTES:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        await (await self._response(body))(scope, receive, send)

    async def _response(self, body: bytearray) -> Response:
        if len(body) > schemas.MOST_BODY_BYTES:
            return refusal(schemas.TOO_LARGE, 413)
        try:
            asked = self.asks.model_validate_json(body)
        except ValidationError as error:
            return refusal(_cause(error))
        served = self.watched.served
        if served.quick and len(body) < QUICK_BODY_BYTES and asked.model_fields_set <= QUICK_FIELDS:
            return self._answer(served.model, asked)
        return await run_in_threadpool(self._answer, served.model, asked)

    def _answer(self, model: Recommender, asked: BaseModel) -> Response:
        try:
            return Response(to_json(self.work(model, asked)), media_type="application/json")
        except RecsmithError as error:
            return refusal(str(error))


def posts_of(watched: Watched) -> dict[str, Post]:
    routes: dict[str, Any] = {
        "/recommend": (schemas.Recommend, schemas.Recommendation, answers.one_list),
        "/recommend/batch": (schemas.RecommendBatch, schemas.Recommendations, answers.batch),
        "/similar": (schemas.Similar, schemas.Items, answers.similar),
        "/explain": (schemas.Explain, schemas.Explanation, answers.explanation),
        "/search": (schemas.Search, schemas.Items, answers.search),
    }
    return {path: Post(watched, *route) for path, route in routes.items()}


def refusal(cause: str, status: int = 422, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": cause}, status, headers)


def _cause(error: ValidationError) -> str:
    first = error.errors(include_input=False, include_url=False)[0]
    place = ".".join(str(part) for part in first["loc"] if "constrained" not in str(part))
    return f"{place[:100] or 'The body'}: {first['msg'].removeprefix('Value error, ')}."
