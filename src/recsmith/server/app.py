"""The routes."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from recsmith.errors import RecsmithError
from recsmith.server import answers, metrics, schemas
from recsmith.server.gate import Gate
from recsmith.server.openapi import described
from recsmith.server.watched import Watched

Asked = TypeVar("Asked", bound=BaseModel)

QUICK_BODY_BYTES = 2000
PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


def create_app(
    model: str | os.PathLike[str], token: str | None = None, local: bool = True
) -> FastAPI:
    """The server of a saved model. With `local` and no token, it answers only as localhost."""
    watched = Watched(Path(model).expanduser())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with watched.watching():
            yield

    # The usual /docs loads its scripts from the network.
    app = FastAPI(title="recsmith", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.watched = watched
    app.exception_handler(RecsmithError)(_refused)
    app.exception_handler(ValidationError)(_invalid)

    def post(
        path: str,
        asks: type[Asked],
        gives: type[BaseModel],
        work: Callable[[Any, Asked], answers.Json],
    ) -> None:
        """The body is parsed and the answer written by Pydantic alone, in a third of the time."""

        async def endpoint(request: Request) -> Response:
            body, served = await request.body(), watched.served
            asked = asks.model_validate_json(body)

            def respond() -> Response:
                return Response(to_json(work(served.model, asked)), media_type="application/json")

            plain = asked.model_fields_set <= {"user", "history", "k", "exclude", "repeats"}
            if plain and served.quick and len(body) < QUICK_BODY_BYTES:
                return respond()
            return await run_in_threadpool(respond)

        app.add_route(path, endpoint, ["POST"])
        bodies[path] = asks, gives

    bodies: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {}
    post("/recommend", schemas.Recommend, schemas.Recommendation, answers.one_list)
    post("/recommend/batch", schemas.RecommendBatch, schemas.Recommendations, answers.batch)
    post("/similar", schemas.Similar, schemas.Items, answers.similar)
    post("/explain", schemas.Explain, schemas.Explanation, answers.explanation)
    post("/search", schemas.Search, schemas.Items, answers.search)

    @app.get("/health")
    async def health() -> schemas.Health:
        model, version, _ = watched.served
        users, items, refused = len(model.users), len(model.items), bool(watched.refused)
        return schemas.Health(
            status="ok",
            model=model.name,
            version=version,
            users=users,
            items=items,
            refused=refused,
        )

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        html = files(__package__).joinpath("page.html").read_text("utf-8")
        return HTMLResponse(html, headers={"Content-Security-Policy": PAGE_POLICY})

    usual = app.openapi
    app.openapi = lambda: described(usual(), bodies, bool(token))  # type: ignore[method-assign]
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(Gate, token=token, local=local and not token, paths=paths)
    return app


async def _refused(request: Request, error: RecsmithError) -> Response:
    return JSONResponse({"detail": str(error)}, 422)


async def _invalid(request: Request, error: ValidationError) -> Response:
    first = error.errors(include_input=False, include_url=False)[0]
    place = ".".join(str(part) for part in first["loc"] if "constrained" not in str(part))
    cause = first["msg"].removeprefix("Value error, ")
    return JSONResponse({"detail": f"{place[:100] or 'The body'}: {cause}."}, 422)
