"""Drawing answers and the hidden states along each, or taking both from an earlier run."""

import random
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from credence.adapter.canaries import TOLERANCE, Canary, canary_drift, record_canaries
from credence.adapter.scope import wants_json
from credence.concurrency import gather_or_cancel
from credence.data.run_store import RunStore
from credence.engines.base import MAX_ROWS_PER_READ, Engine, Json, ServedModel
from credence.errors import CredenceError, EngineError, RequestError
from credence.long_runs import map_with_progress, skip_if_too_long
from credence.scoring.assessment import supplied_answer
from credence.scoring.fields import MAX_FIELDS
from credence.scoring.generation import SCORING_FIELDS, Generation, Position, Transcript, generations_in
from credence.scoring.json_fields import JsonField, find_fields
from credence.scoring.positions import positions_in
from credence.settings import STRATEGIES, Strategy
from credence.training.plan import PlannedRequest
from credence.training.states import StateSource

# The `entropy` strategy cuts at this share of the tokens of greedy answers, taken from so many questions.
_SURPRISING_SHARE, _PILOT_QUESTIONS = 0.05, 100
# Neighbouring prefixes teach much the same, so the read-out sees this share of those inside a paragraph.
_PREFIX_SHARE = 0.4

Role = Literal["usual", "vote", "continuation"]


@dataclass(frozen=True, eq=False)
class Rollout:
    ask: PlannedRequest
    temperature: float
    role: Role
    answer: Generation
    origin: int  # how many of its tokens were given, and not drawn
    prefixes: dict[Position, list[Strategy]]  # that it labels, each with the strategies that read there
    states: dict[int, np.ndarray]  # by the number of the answer's tokens before each

    @cached_property
    def leaves(self) -> list[JsonField]:
        if not wants_json(self.ask.settings) or self.ask.source.use != "answers":
            return []
        return [leaf for leaf in find_fields(self.answer).values() if leaf][:MAX_FIELDS]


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


class Collector:
    def __init__(self, engine: Engine, model: ServedModel, states: StateSource, store: RunStore) -> None:
        self._engine = engine
        self.model = model
        self._states = states
        self._store = store
        self.surprisal_threshold = 0.0  # set by `collect`

    async def collect(self, asks: list[PlannedRequest], concurrency: int) -> list[Rollout]:
        async def greedy_logprobs(ask: PlannedRequest) -> list[float]:
            return [logprob for a in await self._answers(ask, ask.requests[0]) for logprob in a.logprobs]

        async def draw(ask: PlannedRequest, request: Json) -> list[Rollout]:
            role: Role = "vote" if request is ask.vote else "usual"
            # States are taken at once, while the engine still has the answers in its cache.
            answers = await self._answers(ask, request)
            return await gather_or_cancel(
                self._rollout(ask, request["temperature"], role, a, 0) for a in answers
            )

        async def draw_all(ask: PlannedRequest) -> list[list[Rollout]]:
            return await gather_or_cancel(draw(ask, request) for request in ask.requests)

        pilot = [
            ask for ask in asks if ask.source.prefixes and ask.source.use == "answers" and not ask.settings
        ]
        pilot = sorted(
            pilot or [ask for ask in asks if ask.source.prefixes], key=lambda ask: ask.question.seed
        )
        if pilot:
            found = await map_with_progress(
                greedy_logprobs, pilot[:_PILOT_QUESTIONS], concurrency, "Piloting"
            )
            self.surprisal_threshold = round(
                -float(np.quantile(np.concatenate([*found, [0]]), _SURPRISING_SHARE)), 2
            )
        drawn = await map_with_progress(draw_all, asks, concurrency, "Answering")
        return [rollout for groups in drawn for group in groups for rollout in group]

    async def continuation(self, parent: Rollout, position: Position, seed: int) -> Rollout:
        """Another way on from a prefix of `parent`, as a whole answer."""
        prefix = parent.answer.up_to(position)
        token_ids = prefix.all_ids
        room = self.room_after(parent, position)
        request = parent.ask.request(
            model=self.model.name, temperature=parent.temperature, seed=seed, max_tokens=room
        )
        stored = self._store.get_json(["continuation", request, token_ids])
        if stored is None:
            transcript = Transcript()
            async with aclosing(self._engine.stream(request | SCORING_FIELDS, token_ids)) as chunks:
                async for chunk in chunks:
                    for choice in chunk["choices"]:
                        transcript.feed(choice)
            [stored] = _usable([transcript.answer(token_ids) if transcript.finish_reason else None])
            self._store.put_json(["continuation", request, token_ids], stored)
        answer = prefix.followed_by(Generation(**stored))
        return await self._rollout(parent.ask, parent.temperature, "continuation", answer, position.tokens)

    def room_after(self, rollout: Rollout, position: Position) -> int:
        in_context = self.model.context_length - 1 - len(rollout.answer.prompt_ids)
        return min(rollout.ask.source.max_tokens, in_context) - position.tokens

    async def _answers(self, ask: PlannedRequest, request: Json) -> list[Generation]:
        request = request | {"model": self.model.name}
        reply = ask.question.reply
        origin = ["drawn", request] if reply is None else ["supplied", request, reply]
        stored = self._store.get_json(origin)
        if stored is None:
            try:
                if reply is None:
                    found = generations_in(await self._engine.complete(request | SCORING_FIELDS))
                else:
                    found = [await supplied_answer(self._engine, self.model, request, reply)]
            except RequestError as error:
                skip_if_too_long(error, ask.source.name)
                return []
            self._store.put_json(origin, stored := {"answers": _usable(found)})
        answers = (
            Generation(**fields).readable_in(self.model.context_length) for fields in stored["answers"]
        )
        # The server gives an empty answer no score, so there is nothing to learn from one.
        return [answer for answer in answers if answer.token_ids]

    async def _rollout(
        self, ask: PlannedRequest, temperature: float, role: Role, answer: Generation, origin: int
    ) -> Rollout:
        rollout = Rollout(ask, temperature, role, answer, origin, {}, {})
        counts = [len(answer.token_ids), *(leaf.tokens for leaf in rollout.leaves)]
        if ask.source.prefixes and not ask.source.supplied:
            rollout = replace(rollout, prefixes=self._prefixes(rollout))
            counts += [0, *(position.tokens for position in rollout.prefixes)]
        counts = sorted(set(counts))
        states = await gather_or_cancel(
            self._state(answer.prompt_ids + answer.token_ids[:count]) for count in counts
        )
        return replace(rollout, states=dict(zip(counts, states, strict=True)))

    def _prefixes(self, rollout: Rollout) -> dict[Position, list[Strategy]]:
        """An answer says nothing of the prefixes before its origin: it was not drawn from those."""
        found: dict[Position, list[Strategy]] = {}
        for strategy in STRATEGIES:
            for position in positions_in(rollout.answer, strategy, self.surprisal_threshold):
                # The choice must not depend on later text, or it would shift the share of right answers.
                draw = random.Random(rollout.ask.question.seed + position.tokens).random()
                wanted = strategy == "paragraph" or rollout.ask.part != "readout" or draw < _PREFIX_SHARE
                if wanted and position.tokens >= rollout.origin:
                    found.setdefault(position, []).append(strategy)
        return found

    async def _state(self, token_ids: list[int]) -> np.ndarray:
        origin = ["state", self._states.name, self.model.name, token_ids]
        state = self._store.get_vector(origin)
        if state is None:
            state = await self._states.state(token_ids)
            self._store.put_vector(origin, state)
        return state


def _usable(answers: Sequence[Generation | None]) -> list[Json]:
    if not any(answers):
        raise EngineError("The engine answered without token ids or finite logprobs, which fitting needs.")
    return [asdict(answer) for answer in answers if answer]
