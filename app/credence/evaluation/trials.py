"""Asking a Credence server questions as any client would, and grading what it says."""

from collections.abc import Sequence
from dataclasses import dataclass

from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.fitting.grading import is_right
from credence.fitting.prompts import chat, question_text
from credence.fitting.questions import Question
from credence.fitting.run_store import RunStore
from credence.fitting.workers import map_with_progress, skip_if_too_long, together


@dataclass(frozen=True)
class TrialPlan:
    model: str | None
    system: str | None
    temperatures: list[float]
    max_tokens: int
    concurrency: int

    def request(self, question: Question, temperature: float) -> Json:
        return {
            "model": self.model,
            "messages": chat(self.system, question_text(question)),
            "temperature": temperature,
            "seed": question.seed,
            "max_tokens": self.max_tokens,
            "logprobs": True,
        }


@dataclass(frozen=True)
class Trial:
    group: str  # trials of one group are not independent
    temperature: float
    right: bool = False
    score: float | None = None
    calibrated: bool = False
    logprobs: Sequence[float] = ()
    text_logprobs: Sequence[float] = ()  # without the end-of-turn token's


async def run_trials(
    client: HttpClient,
    server_identity: object,
    questions: list[Question],
    plan: TrialPlan,
    store: RunStore,
    label: str,
) -> list[Trial]:
    """A stored reply is used again only for the same `server_identity`."""

    async def ask(question: Question, temperature: float) -> Trial:
        request = plan.request(question, temperature)
        origin = ["served", server_identity, request]
        choice = store.get_json(origin)
        if choice is None:
            try:
                choice = (await client.call("chat/completions", request))["choices"][0]
            except RequestError as error:
                skip_if_too_long(error, label)
                return Trial(question.group, temperature)
            if choice["confidence"]["reason"] != "read_failed":
                store.put_json(origin, choice)
        logprobs = [entry["logprob"] for entry in (choice["logprobs"] or {}).get("content") or []]
        return Trial(
            group=question.group,
            temperature=temperature,
            right=is_right(question, choice["message"]["content"] or ""),
            score=choice["confidence"]["score"],
            calibrated=choice["confidence"]["calibrated"],
            logprobs=logprobs,
            text_logprobs=logprobs if choice["finish_reason"] == "length" else logprobs[:-1],
        )

    async def ask_each_way(question: Question) -> list[Trial]:
        return await together(ask(question, temperature) for temperature in plan.temperatures)

    results = await map_with_progress(ask_each_way, questions, plan.concurrency, label)
    return [trial for trials in results for trial in trials]
