"""Asking a Credence server questions as any client would, and grading what it says."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from credence.adapter.scope import wants_json
from credence.answers.grading import is_field_right
from credence.answers.judge import Grader, all_right
from credence.answers.question import Question
from credence.answers.reply import Reply, ToolCall
from credence.answers.wording import chat, question_text
from credence.data.collector import Collector
from credence.data.template import RequestTemplate
from credence.data.thinking import room_for_thoughts
from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.engines.vllm.replies import ReplyParser
from credence.errors import RequestError
from credence.evaluation.claims import GradedClaim, graded_claims
from credence.long_runs import skip_if_too_long
from credence.scoring.assessment import scored_again, supplied_answer
from credence.scoring.generation import SCORING_FIELDS, Generation, generations_in
from credence.scoring.json_fields import find_fields
from credence.scoring.scorer import Scorer
from credence.settings import Strategy

logger = logging.getLogger(__name__)


# Raise it when the server comes to score the same answer otherwise, so that stored replies are not reused.
_SCORING_RULES = 4


@dataclass(frozen=True)
class EvalRequests:
    system: str | None = None
    instruction: str | None = None
    temperatures: Sequence[float] = (0.0,)
    max_tokens: int = 256
    strategies: Sequence[Strategy] = ()
    lookahead_width: int | None = None
    ask_the_model: bool = True
    sca_samples: int | None = None
    concurrency: int = 24
    template: RequestTemplate | None = None
    method: str = "cnf"
    baseline_samples: int = 0
    supplied: bool = False
    escalates: bool = False
    wanted_accuracy: float | None = None

    def request(self, question: Question, temperature: float) -> Json:
        text = "\n".join(filter(None, [question_text(question), self.instruction]))
        sampling = {"temperature": temperature, "seed": question.seed, "max_tokens": self.max_tokens}
        if self.template:
            return (
                self.template.settings
                | question.settings
                | {"messages": self.template.chat(question)}
                | sampling
            )
        return question.settings | {"messages": question.messages or chat(self.system, text)} | sampling


async def with_room_for_thoughts(plan: EvalRequests, scorer: Scorer) -> EvalRequests:
    room = await room_for_thoughts(
        scorer.engine, scorer.model, plan.template.settings if plan.template else {}
    )
    return replace(plan, max_tokens=plan.max_tokens + room)


@dataclass(frozen=True)
class EvalClient:
    """A client that remembers replies, while the weights, the adapter and the signal stay the same."""

    http: HttpClient
    scorer: Scorer
    collector: Collector
    grader: Grader
    rival: Scorer | None = None  # of the same model under another adapter
    larger: Sequence[str] = ()  # what names the model that it escalates to

    async def post(self, route: str, request: Json) -> Json | None:
        """None for a question that is too long for the context."""
        scorer, store = self.scorer, self.collector.store
        request = request | {"model": scorer.model.name}
        adapter = [scorer.adapter.id, bool(scorer.tap)] if scorer.adapter else None
        origin = ["served", _SCORING_RULES, *self.collector.weights, adapter, route, request]
        if "escalate_below" in (request.get("confidence") or {}):
            origin += self.larger
        reply = store.get_json(origin)
        if reply is None:
            try:
                reply = await self.http.call(route, request)
            except RequestError as error:
                skip_if_too_long(error, "the test")
                return None
            if not _lacks_a_score(reply):
                store.put_json(origin, reply)
        return reply

    async def chat(self, request: Json, **options: object) -> Json | None:
        return await self.post("chat/completions", request | SCORING_FIELDS | {"confidence": options})


def generation_in(reply: Json) -> Generation | None:
    """That of a chat completion with one choice."""
    return generations_in(ReplyParser(1, tapped=False).feed(reply, "message"))[0]


def reply_in(completion: Json) -> Reply:
    message = completion["choices"][0]["message"]
    calls = tuple(ToolCall(**call["function"]) for call in message.get("tool_calls") or ())
    return Reply(message["content"] or "", calls)


def _lacks_a_score(reply: Json) -> bool:
    parts = reply.get("choices", [reply])
    confidences = [part[key] for part in parts for key in ("confidence", "a", "b") if key in part]
    scores = ([*(s["score"] for s in c["segments"]), *c.get("fields", {}).values()] for c in confidences)
    return any(c["reason"] == "read_failed" for c in confidences) or any(None in some for some in scores)


@dataclass(frozen=True)
class EvalRow:
    question: Question
    request: Json
    answer: Generation
    right: bool
    confidence: Json
    question_score: float | None = None
    fields: list[tuple[bool, float]] = field(default_factory=list)  # the grade and the score of each
    claims: list[GradedClaim] = field(default_factory=list)
    is_checked: bool = True  # false: a long answer has a sentence that could not be checked

    @property
    def score(self) -> float:
        return float(self.confidence["score"])


async def answer_row(
    client: EvalClient, plan: EvalRequests, question: Question, temperature: float
) -> EvalRow | None:
    """None where there is no score."""
    request = plan.request(question, temperature)
    if question.served:
        return await _served_row(client, question, request, client.collector.served(question.served))
    if question.reply is not None:
        return await _given_row(client, plan, question, request, question.reply)
    options: Json = {"segments": "none"} | ({"method": plan.method} if plan.method != "cnf" else {})
    if question.task == "json" and client.scorer.has("field") and wants_json(request):
        options["fields"] = True
    reply = await client.chat(request, **options | _long_options(question))
    # Afterwards, when its prompt is cached. It goes ahead of answers, and would push theirs out of the cache.
    forecast = await client.post("confidence/score", request)
    if not (reply and forecast and (answer := generation_in(reply))):
        return None
    confidence = reply["choices"][0]["confidence"]
    if confidence["score"] is None or not answer.token_ids:
        return None
    if question.task == "long":
        return await _long_row(client, question, request, answer, confidence)
    fields = [
        (is_field_right(question, pointer, leaf.value, answer.reply), score)
        for pointer, leaf in find_fields(answer).items()
        if leaf and (score := confidence.get("fields", {}).get(pointer)) is not None
    ]
    right = await client.grader.grade(question, answer.reply)
    return EvalRow(question, request, answer, right, confidence, forecast["confidence"]["score"], fields)


async def _served_row(
    client: EvalClient, question: Question, request: Json, answer: Generation
) -> EvalRow | None:
    confidence = await scored_again(client.scorer, request, answer)
    if confidence.score is None:
        return None
    right = await client.grader.grade(question, answer.reply)
    return EvalRow(question, request, answer, right, confidence.model_dump())


async def _given_row(
    client: EvalClient, plan: EvalRequests, question: Question, request: Json, text: str
) -> EvalRow | None:
    """A logged reply gets the score that it would have had, and a supplied one that of its own route."""
    scorer = client.scorer
    try:
        answer = await supplied_answer(scorer.engine, scorer.model, request, text, scorer.tap)
    except RequestError as error:
        skip_if_too_long(error, "the test")
        return None
    if plan.supplied or question.task == "long":
        messages = [*request["messages"], {"role": "assistant", "content": text}]
        options = {"segments": "none"} | _long_options(question)
        reply = await client.post("confidence/score", request | {"messages": messages, "confidence": options})
        confidence = reply["confidence"] if reply else {"score": None}
    else:
        method = scorer.score_stated if plan.method == "stated" else scorer.score
        confidence = (await method(scorer.resolved(request), answer)).model_dump()
    if confidence["score"] is None:
        return None
    if question.task == "long":
        return await _long_row(client, question, request, answer, confidence)
    return EvalRow(question, request, answer, await client.grader.grade(question, answer.reply), confidence)


def _long_options(question: Question) -> Json:
    return {"claims": True} if question.task == "long" else {}


async def _long_row(
    client: EvalClient, question: Question, request: Json, answer: Generation, confidence: Json
) -> EvalRow:
    claims = await graded_claims(client.grader, question, answer, confidence["claims"])
    right = confidence["reason"] != "no_answer" and all_right([claim.right for claim in claims])
    return EvalRow(
        question, request, answer, bool(right), confidence, claims=claims, is_checked=right is not None
    )
