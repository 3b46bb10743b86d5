"""Define the routes of KServe's V1 protocol, and authenticate and validate each request."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from time import perf_counter
from typing import Any, NamedTuple

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from counterleak.core.errors import InputError
from counterleak.serving.codec import Cells, JsonCodec, as_json, is_loopback
from counterleak.serving.server.access import ANYONE, Keys
from counterleak.serving.server.handler import Batcher, Call, RequestHandler
from counterleak.serving.server.ids import pass_ids_through
from counterleak.serving.server.metrics import VERBS, Metrics
from counterleak.serving.server.openapi import MAX_BYTES, MAX_INSTANCES, operation

PATH = "/v1/models/model"


class Hashes(NamedTuple):
    """What every reply says about the service. A model that came from no file has no hash."""

    model_sha256: str | None = None
    explainer_sha256: str | None = None


def create_app(
    handler: RequestHandler, keys: Keys, hashes: Hashes | None = None, person: str | None = None
) -> FastAPI:
    """Build the web application that authenticates requests and passes them to `handler`.

    The field `person` of an instance is passed through as an ID, whatever it is called.
    """
    metrics, named = Metrics(), (hashes or Hashes())._asdict()
    features = frozenset(handler.codec.names)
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

        async def answer(request: Request) -> Response:
            try:
                account, body = _account(request, keys), await _body(request)
                start = perf_counter()
                asked, instances = _parsed(body)
                call = Call(account, _rows(instances, handler.codec))
            except HTTPException as error:
                metrics.count_error(verb, error.status_code)
                raise
            status, content = await batcher.submit(call)
            if status != 200:
                metrics.count_error(verb, status)
                return _json(status, content)
            response = _json(
                status, pass_ids_through(asked, instances, content, features, person) | named
            )
            metrics.count_served(verb, content, perf_counter() - start)
            return response

        # A plain route skips FastAPI's handling of parameters, which these requests do not need.
        app.add_route(f"{PATH}:{verb}", answer, ["POST"], verb)

    for verb in VERBS:
        add_verb(verb)

    @app.get(
        "/metrics", response_class=PlainTextResponse, openapi_extra={"security": [{"key": []}]}
    )
    async def read_metrics(request: Request) -> Response:
        """Counts and latencies for Prometheus. Reading them costs no call."""
        _account(request, keys)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics.registry), media_type=media_type)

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
    description = app.openapi()
    description.setdefault("components", {})["securitySchemes"] = bearer
    verbs = {f"{PATH}:{verb}": {"post": operation(schema, verb)} for verb in VERBS}
    description["paths"] = verbs | description["paths"]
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


def _parsed(body: bytes) -> tuple[dict[str, Any], list[Any]]:
    """Return a request's content and its instances."""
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
    return content, instances


def _rows(instances: list[Any], codec: JsonCodec) -> list[Cells]:
    """Validate the instances, and return their features."""
    rows: list[Cells] = []
    try:
        for instance in instances:
            rows.append(codec.cells(instance))
    except InputError as error:
        raise HTTPException(400, f"Instance {len(rows) + 1:,} {error}.") from None
    return rows


def _json(status: int, content: dict[str, Any]) -> Response:
    return Response(as_json(content), status, media_type="application/json")
