"""The routes under /v1."""

import time
from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic.json_schema import models_json_schema

from credence.engines.base import Json
from credence.scoring.scorer import Scorer
from credence.server.delivery import NamedFraming
from credence.server.endpoint import Endpoint
from credence.server.observer import CHAT_ROUTE, RESPONSES_ROUTE
from credence.server.response_request import ResponseRequest
from credence.server.routes.assessments import compare_chats, score_by_sca, score_chat
from credence.server.routes.chat import answer_chat, streamed, whole
from credence.server.routes.completions import streamed_completion, whole_completion
from credence.server.routes.responses import streamed_response, whole_response
from credence.server.routes.votes import answer_by_vote
from credence.server.schemas import (
    ChatRequest,
    CompareRequest,
    CompletionRequest,
    EarlyStopRequest,
    ScaRequest,
    ScoreRequest,
    VoteRequest,
)
from credence.server.service import Service

_SCHEMAS = "#/components/schemas/{model}"


def endpoints_of(service: Service) -> list[Endpoint[Any]]:
    chat = partial(whole, answer_chat), partial(streamed, answer_chat)
    vote = partial(whole, answer_by_vote), partial(streamed, answer_by_vote)
    return [
        Endpoint("A chat completion with confidence", service, CHAT_ROUTE, ChatRequest, *chat),
        Endpoint(
            "A response with confidence",
            service,
            RESPONSES_ROUTE,
            ResponseRequest,
            whole_response,
            streamed_response,
            NamedFraming,
        ),
        Endpoint(
            "A plain completion, with no score",
            service,
            "/v1/completions",
            CompletionRequest,
            whole_completion,
            streamed_completion,
        ),
        Endpoint("A vote weighted by confidence", service, "/v1/tts/self-consistency", VoteRequest, *vote),
        Endpoint(
            "Sample until the answer is settled", service, "/v1/tts/early-stop", EarlyStopRequest, *vote
        ),
        Endpoint("The chance of a right answer", service, "/v1/confidence/score", ScoreRequest, score_chat),
        Endpoint(
            "Which of two is likelier to be right",
            service,
            "/v1/confidence/compare",
            CompareRequest,
            compare_chats,
        ),
        Endpoint(
            "Confidence where many answers are right", service, "/v1/confidence/sca", ScaRequest, score_by_sca
        ),
    ]


def model_routes(service: Service) -> APIRouter:
    v1 = APIRouter()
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

    @v1.get("/v1/models")
    async def list_models() -> Json:
        return {"object": "list", "data": [card(scorer) for scorer in service.gateway.scorers.values()]}

    @v1.get("/v1/models/{name:path}")
    async def get_model(name: str) -> Json:
        return card(service.gateway.scorer(name))

    return v1


def describe(endpoints: list[Endpoint[Any]], openapi: Json) -> Json:
    """An endpoint parses its own body, so FastAPI's description lacks it."""
    references, definitions = models_json_schema(
        [(endpoint.shape, "validation") for endpoint in endpoints], ref_template=_SCHEMAS
    )
    openapi.setdefault("components", {}).setdefault("schemas", {}).update(definitions["$defs"])
    posts = {}
    for endpoint in endpoints:
        content = {"application/json": {"schema": references[endpoint.shape, "validation"]}}
        operation = {
            "summary": endpoint.summary,
            "requestBody": {"required": True, "content": content},
            "responses": {"200": {"description": "The reply", "content": {"application/json": {}}}},
        }
        posts[endpoint.route] = {"post": operation}
    return openapi | {"paths": posts | openapi["paths"]}
