"""The routes."""

import hmac
import time
from functools import partial
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from credence.api.chat import complete_chat, stream_chat
from credence.api.gateway import Gateway
from credence.api.responses import DeferredJson, EventStream, as_credence_error, error_body, json_response
from credence.api.schemas import ChatRequest, parse_chat_request
from credence.engines.base import Json
from credence.errors import CredenceError, RequestError
from credence.scoring.scorer import Scorer

MAX_BODY_BYTES = 32 * 2**20  # room for several images


def create_app(gateway: Gateway, api_key: str | None = None) -> FastAPI:
    app = FastAPI(title="Credence", version=version("credence"), redoc_url=None)
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(partial(_require_key, api_key))] if api_key else [])
    started = int(time.time())

    def card(scorer: Scorer) -> Json:
        return {
            "id": scorer.model.name,
            "object": "model",
            "created": started,
            "owned_by": "credence",
            "max_model_len": scorer.model.context_length,
            "adapter": scorer.adapter.id if scorer.adapter else None,
        }

    @v1.post("/chat/completions", openapi_extra=_CHAT_BODY)
    async def create_chat_completion(request: Request) -> Response:
        """OpenAI's chat completion. Each choice gains `confidence`."""
        chat = parse_chat_request(await _read_body(request))
        scorer = gateway.scorer(chat.model)
        job = (scorer, chat.for_engine(scorer.model.name), chat.confidence is not None)
        return (
            EventStream(partial(stream_chat, *job))
            if chat.stream
            else DeferredJson(partial(complete_chat, *job))
        )

    @v1.get("/models")
    async def list_models() -> Json:
        return {"object": "list", "data": [card(scorer) for scorer in gateway.scorers.values()]}

    @v1.get("/models/{name:path}")
    async def get_model(name: str) -> Json:
        return card(gateway.scorer(name))

    @app.get("/health")
    async def health() -> Json:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> Json:
        """The engine answers, and its adapters have passed their canaries."""
        gateway.require_ready()
        return {"status": "ready"}

    app.include_router(v1)
    for kind in (CredenceError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_response)
    _describe_chat_request(app)
    return app


_CHAT_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ChatRequest"}}},
    }
}


def _describe_chat_request(app: FastAPI) -> None:
    """The route parses its own body, so FastAPI has to be told its shape."""
    schema = ChatRequest.model_json_schema(ref_template="#/components/schemas/{model}")
    components = app.openapi().setdefault("components", {}).setdefault("schemas", {})
    components |= schema.pop("$defs") | {"ChatRequest": schema}


async def _require_key(api_key: str, request: Request) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), api_key.encode()):
        raise RequestError("The API key is missing or wrong.", code="invalid_api_key", status=401)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise RequestError(f"The request body is over {MAX_BODY_BYTES // 2**20} MiB.", status=413)
    return bytes(body)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(f"{error.detail}: {request.method} {request.url.path}", status=error.status_code)
    error = as_credence_error(error)
    return json_response(error_body(error), error.status)
