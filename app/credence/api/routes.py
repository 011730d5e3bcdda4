"""The routes under /v1."""

import time
from typing import Any

from fastapi import APIRouter, Response
from pydantic.json_schema import models_json_schema

from credence.api.assessments import compare_chats, score_by_sca, score_chat
from credence.api.chat import complete_chat, stream_chat
from credence.api.endpoint import Endpoint
from credence.api.observer import CHAT_ROUTE
from credence.api.schemas import (
    ChatRequest,
    CompareRequest,
    EarlyStopRequest,
    ScaRequest,
    ScoreRequest,
    VoteRequest,
)
from credence.api.service import Service
from credence.api.votes import complete_vote, stream_vote
from credence.engines.base import Json
from credence.scoring.scorer import Scorer

_SCHEMAS = "#/components/schemas/{model}"


def v1_routes(service: Service) -> APIRouter:
    v1 = APIRouter()
    started = int(time.time())

    def post(summary: str, endpoint: Endpoint[Any]) -> None:
        async def route() -> Response:
            return endpoint.response()

        # An endpoint parses its own body, so FastAPI has to be told its shape.
        content = {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=endpoint.shape.__name__)}}}
        described = {"requestBody": {"required": True, "content": content}}
        v1.post(endpoint.route, summary=summary, openapi_extra=described)(route)

    vote = (complete_vote, stream_vote)
    post(
        "A chat completion with confidence",
        Endpoint(service, CHAT_ROUTE, ChatRequest, complete_chat, stream_chat),
    )
    post("A vote weighted by confidence", Endpoint(service, "/v1/tts/self-consistency", VoteRequest, *vote))
    post(
        "Sample until the answer is settled", Endpoint(service, "/v1/tts/early-stop", EarlyStopRequest, *vote)
    )
    post(
        "The chance of a right answer",
        Endpoint(service, "/v1/confidence/score", ScoreRequest, score_chat),
    )
    post(
        "Which of two is likelier to be right",
        Endpoint(service, "/v1/confidence/compare", CompareRequest, compare_chats),
    )
    post(
        "Confidence where many answers are right",
        Endpoint(service, "/v1/confidence/sca", ScaRequest, score_by_sca),
    )

    def card(scorer: Scorer) -> Json:
        return {
            "id": scorer.model.name,
            "object": "model",
            "created": started,
            "owned_by": "credence",
            "max_model_len": scorer.model.context_length,
            "adapter": scorer.adapter.id if scorer.adapter else None,
        }

    @v1.get("/v1/models")
    async def list_models() -> Json:
        return {"object": "list", "data": [card(scorer) for scorer in service.gateway.scorers.values()]}

    @v1.get("/v1/models/{name:path}")
    async def get_model(name: str) -> Json:
        return card(service.gateway.scorer(name))

    return v1


def request_schemas() -> Json:
    shapes = (ChatRequest, VoteRequest, EarlyStopRequest, ScoreRequest, ScaRequest, CompareRequest)
    return dict(
        models_json_schema([(shape, "validation") for shape in shapes], ref_template=_SCHEMAS)[1]["$defs"]
    )
