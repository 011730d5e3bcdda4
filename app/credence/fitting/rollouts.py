"""Drawing answers and the hidden state after each, or taking both from an earlier run."""

from dataclasses import asdict, dataclass

import numpy as np

from credence.engines.base import MAX_ROWS_PER_READ, Engine, Json, ServedModel
from credence.errors import CredenceError, EngineError, RequestError
from credence.fitting.recipe import Ask
from credence.fitting.run_store import RunStore
from credence.fitting.states import StateSource
from credence.fitting.workers import map_with_progress, skip_if_too_long, together
from credence.scoring.canaries import TOLERANCE, Canary, canary_drift, record_canaries
from credence.scoring.transcript import SCORING_FIELDS, Answer, answers_in


@dataclass(frozen=True)
class Rollout:
    ask: Ask
    temperature: float
    answer: Answer
    state: np.ndarray


async def require_same_model(engine: Engine, model: str, store: RunStore) -> None:
    """Stored answers are filed under the model's name, which other weights may have taken since."""
    rows = list(range(MAX_ROWS_PER_READ))
    stored = store.get_json(["canaries", model])
    if stored is None:
        canaries = await record_canaries(engine, model, rows)
        store.put_json(["canaries", model], {"canaries": [canary.model_dump() for canary in canaries]})
    elif await canary_drift(engine, model, rows, [Canary(**c) for c in stored["canaries"]]) > TOLERANCE:
        raise CredenceError(
            f"The run file holds answers that other weights gave under the name {model}. "
            "Choose a new --run-file."
        )


async def collect_rollouts(
    asks: list[Ask],
    engine: Engine,
    model: ServedModel,
    states: StateSource,
    store: RunStore,
    concurrency: int,
) -> list[Rollout]:
    async def draw(ask: Ask, request: Json) -> list[Rollout]:
        try:
            answers = await _answers(request | {"model": model.name}, engine, store)
        except RequestError as error:
            skip_if_too_long(error, ask.source.name)
            return []
        answers = [answer.readable_in(model.context_length) for answer in answers]
        # States are taken at once, while the engine still has the answers in its cache.
        found = await together(_state(model.name, answer, states, store) for answer in answers)
        return [Rollout(ask, request["temperature"], *pair) for pair in zip(answers, found, strict=True)]

    async def draw_all(ask: Ask) -> list[list[Rollout]]:
        return await together(draw(ask, request) for request in ask.requests)

    drawn = await map_with_progress(draw_all, asks, concurrency, "Answering")
    # The server gives an empty answer no score, so there is nothing to learn from one.
    return [rollout for groups in drawn for group in groups for rollout in group if rollout.answer.token_ids]


async def _answers(request: Json, engine: Engine, store: RunStore) -> list[Answer]:
    stored = store.get_json(["answers", request])
    if stored is not None:
        return [Answer(**fields) for fields in stored["answers"]]
    completion = await engine.complete(request | SCORING_FIELDS)
    answers = [answer for answer in answers_in(completion) if answer is not None]
    if not answers:
        raise EngineError("The engine answered without token ids or finite logprobs, which fitting needs.")
    store.put_json(["answers", request], {"answers": [asdict(answer) for answer in answers]})
    return answers


async def _state(model: str, answer: Answer, states: StateSource, store: RunStore) -> np.ndarray:
    token_ids = answer.prompt_ids + answer.token_ids
    origin = ["state", states.name, model, token_ids]
    state = store.get_vector(origin)
    if state is None:
        state = await states.state(token_ids)
        store.put_vector(origin, state)
    return state
