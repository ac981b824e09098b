"""The routes."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST

from recsmith.server import metrics, schemas
from recsmith.server.gate import AuthMiddleware
from recsmith.server.openapi import described
from recsmith.server.posts import posts_of
from recsmith.server.watched import ModelReloader

NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False}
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
    """The server of a saved model. With `local` and no token, it answers only as localhost.

    Processes that are given the same empty folder as `shared` map one copy of the model.
    """
    watched = ModelReloader(Path(model).expanduser(), shared)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with watched.watching():
            yield

    # The usual /docs loads its scripts from the network.
    app = FastAPI(
        title="recsmith", lifespan=lifespan, docs_url=None, redoc_url=None, telemetry=NO_TELEMETRY
    )
    app.state.watched = watched
    posts = posts_of(watched)
    for path, post in posts.items():  # the gate calls them itself; these answer other methods
        app.add_route(path, post, ["POST"])  # type: ignore[arg-type]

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
    app.openapi = lambda: described(usual(), posts, bool(token))  # type: ignore[method-assign]
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(
        AuthMiddleware, token=token, local=local and not token, paths=paths, posts=posts
    )
    return app
