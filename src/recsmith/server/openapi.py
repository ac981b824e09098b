"""The OpenAPI description of the routes that parse their own bodies."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from recsmith.server.posts import BUSY, STALLED, Post
from recsmith.server.schemas import Refusal

REFERENCE = "#/components/schemas/{model}"
RETRY_AFTER = {"description": "Seconds to wait.", "schema": {"type": "integer"}}


def described(
    document: dict[str, Any],
    posts: Mapping[str, Post],
    guarded: bool,
) -> dict[str, Any]:
    """`document` with a POST for each of `posts`."""
    models: list[type[BaseModel]] = [
        Refusal,
        *(model for post in posts.values() for model in (post.asks, post.gives)),
    ]
    _, found = models_json_schema(
        [(model, "validation") for model in models], ref_template=REFERENCE
    )
    components = document.setdefault("components", {})
    components.setdefault("schemas", {}).update(found["$defs"])
    if guarded:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    for path, post in posts.items():
        asks, gives = post.asks, post.gives
        responses = {
            "200": {"description": "The answer.", **_json(gives)},
            "4XX": {"description": "A refusal, with its cause.", **_json(Refusal)},
            "408": {"description": STALLED, **_json(Refusal)},
            "422": {"description": "The request is invalid, or too much work.", **_json(Refusal)},
            "503": {"description": BUSY, "headers": {"Retry-After": RETRY_AFTER}, **_json(Refusal)},
        }
        operation = {"operationId": asks.__name__, "requestBody": {"required": True, **_json(asks)}}
        document["paths"][path] = {"post": {**operation, "responses": responses}}
    return document


def _json(model: type[BaseModel]) -> dict[str, Any]:
    return {
        "content": {
            "application/json": {"schema": {"$ref": REFERENCE.format(model=model.__name__)}}
        }
    }
