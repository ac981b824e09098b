"""The FastAPI app: its routes, where their work runs, and the form of its errors."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from recsmith.errors import RecsmithError
from recsmith.recommender import Recommender
from recsmith.runtime.clock import OutOfTimeError
from recsmith.runtime.executor import Executor
from recsmith.runtime.files import as_path
from recsmith.server import answers, metrics, middleware, schemas
from recsmith.server.queues import BUSY, OverloadedError, Queues
from recsmith.server.reloader import ModelReloader
from recsmith.server.schemas import LARGE_BODY_BYTES, MEDIUM_BODY_BYTES, Cost, Refusal

Asked = TypeVar("Asked", bound=schemas.Asking)

QUICK_BODY_BYTES, QUICK_FIELDS = 2000, {"user", "history", "k", "exclude", "repeats"}
MAX_WORK_SECONDS = 5
TOO_SLOW = (
    f"The request needs more than {MAX_WORK_SECONDS} seconds of work; ask for fewer lists at once, "
    "a lower k or shorter histories, or leave out reasons, diversity or cap."
)
RETRY_AFTER = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "A refusal, with its cause."},
    408: {"model": Refusal, "description": middleware.STALLED},
    422: {"model": Refusal, "description": "The request is invalid, or too much work."},
    503: {"model": Refusal, "description": BUSY, "headers": {"Retry-After": RETRY_AFTER}},
}
PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


def create_app(
    model: str | os.PathLike[str],
    token: str | None = None,
    local: bool = True,
    shared: Path | None = None,
) -> FastAPI:
    """Build the FastAPI app that serves a saved model, to run under an ASGI server of your own.

    Args:
        model: The folder of a saved model. The app watches it for new saves during its lifespan.
        token: A secret that requests must send as `Authorization: Bearer TOKEN`.
        local: Without a token, answer only requests that name the server as localhost.
        shared: An empty folder. Processes that are given the same one map one copy of the model.

    Returns:
        The app, with the model loaded.

    Raises:
        StoreError: The folder holds no model, or a damaged one.

    Example:
        >>> client = TestClient(create_app("run/model"), base_url="http://localhost")
        >>> client.post("/recommend", json={"user": "u1", "k": 5}).json()["items"]
    """
    reloader = ModelReloader(as_path(model), shared)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with reloader.watching():
            yield

    app = FastAPI(
        title="recsmith",
        lifespan=lifespan,
        docs_url=None,  # the usual /docs loads its scripts from the network
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        strict_content_type=False,
    )
    app.state.reloader, app.state.queues = reloader, Queues()
    # This only declares the token in OpenAPI; AuthMiddleware checks it.
    bearer = [Depends(HTTPBearer(scheme_name="token", auto_error=False))] if token else []
    app.include_router(queries, dependencies=bearer)
    app.get("/metrics", response_class=Response, dependencies=bearer)(prometheus)
    app.get("/health")(health)
    app.get("/", include_in_schema=False)(page)
    for error in (RequestValidationError, RecsmithError, OutOfTimeError, ClientDisconnect):
        app.add_exception_handler(error, _refuse)
    paths = {getattr(route, "path", "") for route in (*app.routes, *queries.routes)}
    app.add_middleware(middleware.BodyLimitMiddleware)  # the last one added runs first
    app.add_middleware(middleware.AuthMiddleware, token=token, local=local and not token)
    app.add_middleware(middleware.MetricsMiddleware, paths=paths)
    return app


class JsonRequest(Request):
    async def json(self) -> Any:
        """Python's own parser would let lone surrogates into IDs, and has no limit on nesting."""
        try:
            parsed = from_json(await self.body())
        except ValueError as error:
            raise HTTPException(422, f"The body: Invalid JSON: {error}.") from None
        if not isinstance(parsed, dict):
            raise HTTPException(422, "The body: Input should be an object.")
        return parsed


class JsonRoute(APIRoute):
    """Reads any body as JSON, and keeps a large one off the event loop."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            # `curl -d` labels its JSON as a form.
            headers = [each for each in request.scope["headers"] if each[0] != b"content-type"]
            request = JsonRequest({**request.scope, "headers": headers}, request.receive)
            queues: Queues = request.app.state.queues
            try:
                if len(await request.body()) <= LARGE_BODY_BYTES:
                    return await handle(request)
                # It waits as bytes, and is parsed and answered in one turn on the queue's thread.
                return await queues.run(Cost.LARGE, lambda: asyncio.run(handle(request)))
            except asyncio.CancelledError:  # uvicorn cancels open requests when it stops
                raise OverloadedError from None

        return handle_json


queries = APIRouter(route_class=JsonRoute, responses=REFUSALS)


@queries.post("/recommend", response_model=schemas.Recommendation, operation_id="Recommend")
async def recommend(request: Request, asked: schemas.Recommend) -> Response:
    return await _answer(request, asked, answers.one_list)


@queries.post(
    "/recommend/batch", response_model=schemas.Recommendations, operation_id="RecommendBatch"
)
async def recommend_batch(request: Request, asked: schemas.RecommendBatch) -> Response:
    return await _answer(request, asked, answers.batch)


@queries.post("/similar", response_model=schemas.Items, operation_id="Similar")
async def similar(request: Request, asked: schemas.Similar) -> Response:
    return await _answer(request, asked, answers.similar)


@queries.post("/together", response_model=schemas.Completion, operation_id="Together")
async def together(request: Request, asked: schemas.Together) -> Response:
    return await _answer(request, asked, answers.together)


@queries.post("/audience", response_model=schemas.Users, operation_id="Audience")
async def audience(request: Request, asked: schemas.Audience) -> Response:
    return await _answer(request, asked, answers.audience)


@queries.post("/explain", response_model=schemas.Explanation, operation_id="Explain")
async def explain(request: Request, asked: schemas.Explain) -> Response:
    return await _answer(request, asked, answers.explanation)


@queries.post("/search", response_model=schemas.Items, operation_id="Search")
async def search(request: Request, asked: schemas.Search) -> Response:
    return await _answer(request, asked, answers.search)


async def health(request: Request) -> schemas.Health:
    reloader: ModelReloader = request.app.state.reloader
    model, version, _ = reloader.served
    return schemas.Health(
        status="ok",
        model=model.name,
        version=version,
        users=len(model.users),
        items=len(model.items),
        refused=bool(reloader.refused),
    )


def prometheus() -> Response:
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


def page() -> Response:
    html = files(__package__).joinpath("page.html").read_text("utf-8")
    return HTMLResponse(html, headers={"Content-Security-Policy": PAGE_POLICY})


async def _answer(
    request: Request, asked: Asked, work: Callable[[Recommender, Asked, Executor], answers.Json]
) -> Response:
    """Run `work` where its cost belongs. FastAPI does not validate a finished `Response` again."""
    reloader: ModelReloader = request.app.state.reloader
    queues: Queues = request.app.state.queues

    def respond() -> Response:
        executor = Executor.with_threads().within(MAX_WORK_SECONDS)
        answer = work(reloader.served.model, asked, executor)
        return Response(
            to_json(answer, inf_nan_mode="null", bytes_mode="hex"), media_type="application/json"
        )

    n_bytes = len(await request.body())
    if n_bytes > LARGE_BODY_BYTES:  # JsonRoute has queued it already
        return respond()
    plain = n_bytes < QUICK_BODY_BYTES and asked.model_fields_set <= QUICK_FIELDS
    if plain and reloader.served.quick:
        return respond()
    cost = asked.cost()
    if n_bytes > MEDIUM_BODY_BYTES:
        cost = Cost.SMALL if cost is Cost.PLAIN else Cost.LARGE
    return await queues.run(cost, respond)


async def _refuse(request: Request, error: Exception) -> Response:
    """A 422 whose `detail` is one sentence, where FastAPI's own would echo the whole input."""
    error.__traceback__ = None  # or a cycle through its frames keeps the parsed body in memory
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"][1:] if "constrained" not in str(part))
        cause = f"{place[:100] or 'The body'}: {first['msg'].removeprefix('Value error, ')}."
    else:
        cause = TOO_SLOW if isinstance(error, OutOfTimeError) else str(error)
    return JSONResponse({"detail": cause}, 422)
