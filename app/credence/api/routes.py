"""The routes under /v1."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from pydantic.json_schema import models_json_schema

from credence.api.assessments import score_by_sca, score_question
from credence.api.chat import complete_chat, stream_chat
from credence.api.responses import DeferredJson, EventStream
from credence.api.schemas import (
    ChatRequest,
    EarlyStopRequest,
    ScaRequest,
    ScoreRequest,
    VoteRequest,
    parse_request,
)
from credence.api.service import Service
from credence.api.votes import complete_vote, stream_vote
from credence.engines.base import Json
from credence.errors import RequestError
from credence.sampling.choices import Emit
from credence.scoring.scorer import Scorer

MAX_BODY_BYTES = 32 * 2**20  # room for several images

_Body = TypeVar("_Body", bound=ChatRequest)
_SCHEMAS = "#/components/schemas/{model}"


def v1_routes(service: Service) -> APIRouter:
    v1 = APIRouter(prefix="/v1")
    started = int(time.time())

    def post(
        path: str,
        summary: str,
        shape: type[_Body],
        complete: Callable[[Service, Scorer, _Body], Awaitable[Json]],
        stream: Callable[[Service, Scorer, _Body, Emit], Awaitable[None]] | None = None,
    ) -> None:
        async def route(request: Request) -> Response:
            body = parse_request(await _read_body(request), shape)
            scorer = service.gateway.scorer(body.model)
            body.require_bounded_work(scorer.model.context_length)
            if body.stream and stream:
                return EventStream(partial(stream, service, scorer, body))
            return DeferredJson(partial(complete, service, scorer, body))

        # The route parses its own body, so FastAPI has to be told its shape.
        content = {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=shape.__name__)}}}
        described = {"requestBody": {"required": True, "content": content}}
        v1.post(path, summary=summary, openapi_extra=described)(route)

    post("/chat/completions", "A chat completion with confidence", ChatRequest, complete_chat, stream_chat)
    post("/tts/self-consistency", "A vote weighted by confidence", VoteRequest, complete_vote, stream_vote)
    post(
        "/tts/early-stop", "Sample until the answer is settled", EarlyStopRequest, complete_vote, stream_vote
    )
    post("/confidence/score", "The chance of a right answer to a question", ScoreRequest, score_question)
    post("/confidence/sca", "Confidence where many answers are right", ScaRequest, score_by_sca)

    def card(scorer: Scorer) -> Json:
        return {
            "id": scorer.model.name,
            "object": "model",
            "created": started,
            "owned_by": "credence",
            "max_model_len": scorer.model.context_length,
            "adapter": scorer.adapter.id if scorer.adapter else None,
        }

    @v1.get("/models")
    async def list_models() -> Json:
        return {"object": "list", "data": [card(scorer) for scorer in service.gateway.scorers.values()]}

    @v1.get("/models/{name:path}")
    async def get_model(name: str) -> Json:
        return card(service.gateway.scorer(name))

    return v1


def request_schemas() -> Json:
    shapes = (ChatRequest, VoteRequest, EarlyStopRequest, ScoreRequest, ScaRequest)
    return dict(
        models_json_schema([(shape, "validation") for shape in shapes], ref_template=_SCHEMAS)[1]["$defs"]
    )


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise RequestError(f"The request body is over {MAX_BODY_BYTES // 2**20} MiB.", status=413)
    return bytes(body)
