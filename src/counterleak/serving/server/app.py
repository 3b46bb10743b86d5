"""Define the routes of KServe's V1 protocol, validate each request, and describe it in OpenAPI.

The description is built from the schema alone, so it reveals no row.
"""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from counterleak.core.errors import InputError
from counterleak.core.schema import Schema
from counterleak.serving.codec import Cells, JsonCodec, as_json, is_loopback
from counterleak.serving.server.access import ANYONE, Keys
from counterleak.serving.server.handler import Batcher, Call, RequestHandler

PATH = "/v1/models/model"

MAX_INSTANCES = 10_000
MAX_BYTES = 16 * 2**20

_ERRORS = {
    400: "The body is not JSON of this shape.",
    401: "The API key is missing or unknown.",
    413: f"Over {MAX_INSTANCES:,} instances or {MAX_BYTES // 2**20} MiB.",
    429: "The key's call budget would be exceeded.",
}


def create_app(handler: RequestHandler, keys: Keys) -> FastAPI:
    """Build the web application that authenticates requests and passes them to `handler`."""
    # There is one worker thread, because a user's model may not be thread-safe.
    worker, schema = ThreadPoolExecutor(1), handler.codec.schema

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with worker:
            yield
        # After SIGTERM, uvicorn ends the process before its caller could do this.
        if handler.quotas is not None:
            handler.quotas.close()

    app = FastAPI(
        title="counterleak",
        version=version("counterleak"),
        lifespan=lifespan,
        redoc_url=None,
        # FastAPI would send traces, with their URLs and exceptions, wherever the environment says.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    def add_verb(verb: str) -> None:
        batcher = Batcher(partial(handler.answer, explains=verb == "explain"), worker)

        @app.post(f"{PATH}:{verb}", name=verb, openapi_extra=_operation(schema, verb == "explain"))
        async def answer(request: Request) -> Response:
            account = _account(request, keys)
            rows = _rows(await _body(request), handler.codec)
            return _json(*await batcher.submit(Call(account, rows)))

    add_verb("explain")
    add_verb("predict")

    @app.get("/")
    async def live() -> dict[str, str]:
        return {"status": "alive"}

    @app.get("/v1/models")
    async def models() -> dict[str, list[str]]:
        return {"models": ["model"]}

    @app.get(PATH)
    async def ready() -> dict[str, Any]:
        """KServe's `name` and `ready`, and the schema, which is public."""
        kinds = zip(handler.codec.names, schema.kinds, strict=True)
        return {
            "name": "model",
            "ready": True,
            "features": [{"name": name, "kind": kind} for name, kind in kinds],
            "classes": schema.classes,
            "favourable": None if schema.favourable is None else schema.classes[schema.favourable],
        }

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        response = _json(error.status_code, {"error": error.detail})
        response.headers.update(error.headers or {})
        return response

    bearer = {"key": {"type": "http", "scheme": "bearer"}}
    app.openapi().setdefault("components", {})["securitySchemes"] = bearer
    return app


def _account(request: Request, keys: Keys) -> str:
    """Return the caller's account, or refuse the request."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    key = token.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
    if (account := keys.account(key)) is None:
        challenge = {"WWW-Authenticate": "Bearer"}
        raise HTTPException(401, "Send a valid API key as 'Authorization: Bearer KEY'.", challenge)
    # A web page or a proxy can reach a loopback port on others' behalf, under another name.
    if account == ANYONE and not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "Without API keys, this server answers only as localhost.")
    return account


async def _body(request: Request) -> bytes:
    """Read the request's body, up to the size limit."""
    too_large = HTTPException(413, f"The body is over {MAX_BYTES // 2**20} MiB; send less at once.")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


def _rows(body: bytes, codec: JsonCodec) -> list[Cells]:
    """Parse and validate the instances in a request's body."""
    try:
        content = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise HTTPException(
            400, f"The body is not JSON at character {error.pos:,}; a missing value is null."
        ) from None
    instances = content.get("instances", content.get("inputs")) if type(content) is dict else None
    if not isinstance(instances, list) or not instances:
        raise HTTPException(400, 'The body must be {"instances": [...]}, with one or more.')
    if len(instances) > MAX_INSTANCES:
        raise HTTPException(413, f"Send at most {MAX_INSTANCES:,} instances at once.")
    rows: list[Cells] = []
    try:
        for instance in instances:
            rows.append(codec.cells(instance))
    except InputError as error:
        raise HTTPException(400, f"Instance {len(rows) + 1:,} {error}.") from None
    return rows


def _json(status: int, content: dict[str, Any]) -> Response:
    return Response(as_json(content), status, media_type="application/json")


def _operation(schema: Schema, explains: bool) -> dict[str, Any]:
    """Return the OpenAPI operation for `:explain` if `explains`, and otherwise for `:predict`."""
    names, text = [str(name) for name in schema.columns], {"type": "string"}
    cells = [
        {"type": ["string", "boolean", "number", "null"] if is_category else ["number", "null"]}
        for is_category in schema.categorical
    ]
    row = _object(dict(zip(names, cells, strict=True)))
    ordered = {"type": "array", "prefixItems": cells, "items": False, "minItems": len(cells)}
    instances = _array({"oneOf": [row, ordered]}) | {"minItems": 1, "maxItems": MAX_INSTANCES}
    probabilities = _object({name: {"type": "number"} for name in schema.classes})
    prediction = {
        "class": {"enum": [*schema.classes, None]},
        "probabilities": probabilities | {"type": ["object", "null"]},
    }
    answer = {"predictions": _array(_object(prediction))}
    if explains:
        found = _array(_object({"instance": row, "changed": _array(text), **prediction}))
        reason = {"type": ["string", "null"]}
        answer["explanations"] = _array(_object({"counterfactuals": found, "reason": reason}))
    errors = {
        str(status): {"description": why, **_json_content({"error": text})}
        for status, why in _ERRORS.items()
    }
    return {
        "requestBody": {"required": True, **_json_content({"instances": instances})},
        "responses": {
            "200": {"description": "One entry per instance.", **_json_content(answer)},
            **errors,
        },
        "security": [{"key": []}],
    }


def _json_content(properties: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": _object(properties)}}}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
