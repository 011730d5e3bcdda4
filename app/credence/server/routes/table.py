"""The routes that generate or score."""

from functools import partial
from typing import Any

from credence.server import replies
from credence.server.delivery import NamedFraming
from credence.server.endpoint import About, Endpoint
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

_QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
_OTHER = [{"role": "user", "content": "Name a country in South America."}]
_CHAT = {"messages": _QUESTION, "max_tokens": 64}
_VOTE = _CHAT | {"max_samples": 4}


def endpoints_of(service: Service) -> list[Endpoint[Any]]:
    chat = partial(whole, answer_chat), partial(streamed, answer_chat)
    vote = partial(whole, answer_by_vote), partial(streamed, answer_by_vote)
    of_chat = replies.ChatCompletion, replies.ChatChunk
    supplied = {"messages": [*_QUESTION, {"role": "assistant", "content": "Paris"}]}
    response = {"input": _QUESTION[0]["content"], "max_output_tokens": 64}
    text = {"prompt": "The capital of France is", "max_tokens": 8}
    table: list[tuple[Any, ...]] = [
        (About("A chat completion with confidence", _CHAT, *of_chat), CHAT_ROUTE, ChatRequest, *chat),
        (
            About("A response with confidence", response, replies.ResponseReply, replies.ResponseEvent),
            *(RESPONSES_ROUTE, ResponseRequest, whole_response, streamed_response, NamedFraming),
        ),
        (
            About("A plain completion, with no score", text, replies.TextCompletion, replies.TextCompletion),
            *("/v1/completions", CompletionRequest, whole_completion, streamed_completion),
        ),
        (
            About("A vote weighted by confidence", _VOTE, *of_chat),
            "/v1/tts/self-consistency",
            VoteRequest,
            *vote,
        ),
        (
            About("Sample until the answer is settled", _VOTE, *of_chat),
            "/v1/tts/early-stop",
            EarlyStopRequest,
            *vote,
        ),
        (
            About("The score of a supplied answer, or of a bare question", supplied, replies.ScoreReply),
            *("/v1/confidence/score", ScoreRequest, score_chat),
        ),
        (
            About(
                "Which of two is likelier to be right", {"a": _QUESTION, "b": _OTHER}, replies.ComparisonReply
            ),
            *("/v1/confidence/compare", CompareRequest, compare_chats),
        ),
        (
            About("Confidence where many answers are right", _VOTE | {"messages": _OTHER}, replies.ScaReply),
            *("/v1/confidence/sca", ScaRequest, score_by_sca),
        ),
    ]
    return [Endpoint(about, service, *rest) for about, *rest in table]
