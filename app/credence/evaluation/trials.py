"""Asking a Credence server questions as any client would, and grading what it says."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from credence.concurrency import together
from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError, RequestError
from credence.fitting.grading import is_right
from credence.fitting.prompts import chat, question_text
from credence.fitting.questions import Question
from credence.fitting.run_store import RunStore
from credence.fitting.workers import skip_if_too_long
from credence.scoring.adapter import Adapter
from credence.scoring.scorer import Scorer
from credence.scoring.transcript import SCORING_FIELDS
from credence.settings import Strategy

logger = logging.getLogger(__name__)


def unseen(questions: list[Question], adapter: Adapter | None, label: str) -> list[Question]:
    """A score on a question that the adapter was fitted on would flatter it."""
    seen = set(adapter.seen_questions.split()) if adapter else set()
    left = [question for question in questions if question.fingerprint not in seen]
    if not left:
        raise CredenceError(f"The adapter was fitted on every question of {label}. Measure it on others.")
    if len(left) < len(questions):
        logger.info(
            "%d questions of %s are left out: the adapter was fitted on them",
            len(questions) - len(left),
            label,
        )
    return left


@dataclass(frozen=True)
class TrialPlan:
    system: str | None = None
    instruction: str | None = None
    temperatures: Sequence[float] = (0.0,)
    max_tokens: int = 256
    strategies: Sequence[Strategy] = ()
    lookahead_width: int | None = None
    ask_the_model: bool = True
    sca_samples: int | None = None
    concurrency: int = 24

    def request(self, question: Question, temperature: float) -> Json:
        text = "\n".join(filter(None, [question_text(question), self.instruction]))
        sampling = {"temperature": temperature, "seed": question.seed, "max_tokens": self.max_tokens}
        return {"messages": question.messages or chat(self.system, text)} | sampling


@dataclass(frozen=True)
class Examiner:
    """A client that remembers replies, for as long as the engine and the adapter stay the same."""

    client: HttpClient
    scorer: Scorer
    engine_name: str
    store: RunStore

    async def post(self, route: str, request: Json) -> Json | None:
        """None for a question that is too long for the context."""
        request = request | {"model": self.scorer.model.name}
        adapter = self.scorer.adapter.id if self.scorer.adapter else None
        origin = ["served", self.engine_name, self.scorer.model.root, adapter, route, request]
        reply = self.store.get_json(origin)
        if reply is None:
            try:
                reply = await self.client.call(route, request)
            except RequestError as error:
                skip_if_too_long(error, "the test")
                return None
            confidence = reply.get("choices", [reply])[0]["confidence"]
            if confidence["reason"] != "read_failed" and all(s["score"] for s in confidence["segments"]):
                self.store.put_json(origin, reply)
        return reply

    async def chat(self, request: Json, **options: object) -> Json | None:
        return await self.post("chat/completions", request | SCORING_FIELDS | {"confidence": options})


@dataclass(frozen=True)
class Trial:
    group: str  # trials of one group are not independent
    temperature: float
    right: bool = False
    score: float | None = None
    calibrated: bool = False
    logprobs: Sequence[float] = ()
    text_logprobs: Sequence[float] = ()  # without the end-of-turn token's
    question_score: float | None = None


async def answer_trial(examiner: Examiner, plan: TrialPlan, question: Question, temperature: float) -> Trial:
    request = plan.request(question, temperature)
    reply, forecast = await together(
        [examiner.chat(request, segments="none"), examiner.post("confidence/score", request)]
    )
    if reply is None or forecast is None:
        return Trial(question.group, temperature)
    [choice] = reply["choices"]
    logprobs = [entry["logprob"] for entry in (choice["logprobs"] or {}).get("content") or []]
    return Trial(
        group=question.group,
        temperature=temperature,
        right=is_right(question, choice["message"]["content"] or ""),
        score=choice["confidence"]["score"],
        calibrated=choice["confidence"]["calibrated"],
        logprobs=logprobs,
        text_logprobs=logprobs if choice["finish_reason"] == "length" else logprobs[:-1],
        question_score=forecast["confidence"]["score"],
    )
