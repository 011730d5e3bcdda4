"""Drawing answers and the hidden states along each, or taking both from an earlier run."""

import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from credence.adapter.scope import wants_json
from credence.answers.non_answers import is_non_answer
from credence.concurrency import gather_or_cancel
from credence.data.collector import Collector
from credence.data.run_store import Loader
from credence.engines.base import Json
from credence.engines.pool import Pool
from credence.errors import RequestError
from credence.long_runs import map_with_progress
from credence.scoring.claim_features import Prompt
from credence.scoring.fields import MAX_FIELDS
from credence.scoring.generation import Generation, Position, going_on
from credence.scoring.json_fields import JsonField, find_fields
from credence.scoring.positions import positions_in
from credence.scoring.sentences import Sentence, sentences_in
from credence.settings import STRATEGIES, Strategy
from credence.training.plan import PlannedRequest
from credence.training.states import StateSource, TappedStates

logger = logging.getLogger(__name__)

# The `entropy` strategy cuts at this share of the tokens of greedy answers, taken from so many questions.
_SURPRISING_SHARE, _PILOT_QUESTIONS = 0.05, 100
# Neighbouring prefixes teach much the same, so the read-out sees this share of those inside a paragraph.
_PREFIX_SHARE = 0.4
_FORCED_TOKENS = 768  # of an answer after thoughts that were ended

Role = Literal["usual", "vote", "continuation"]
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Rollout:
    ask: PlannedRequest
    temperature: float
    role: Role
    answer: Generation
    origin: int  # how many of its tokens were given, and not drawn
    prefixes: dict[Position, list[Strategy]]  # that it labels, each with the strategies that read there
    # States stay in the run file, since a large fit's would not fit in memory.
    states: dict[int, Loader]  # the last layer's, by the number of the answer's tokens before each
    tapped: Loader | None = None  # the tapped layer's, as a generation's rows
    checkpoint: int | None = None  # where its thoughts were ended for it, in tokens

    @cached_property
    def is_answer(self) -> bool:
        return not is_non_answer(self.ask.messages, self.answer.reply)

    @cached_property
    def sentences(self) -> list[Sentence]:
        return sentences_in(self.answer, without_cut=True)

    @cached_property
    def prompt(self) -> Prompt:
        return Prompt.of(self.ask.request(), self.answer.prompt_ids)

    @cached_property
    def leaves(self) -> list[JsonField]:
        if not wants_json(self.ask.settings) or self.ask.source.use != "answers":
            return []
        return [leaf for leaf in find_fields(self.answer).values() if leaf][:MAX_FIELDS]


class Replica(NamedTuple):
    collector: Collector
    states: StateSource


class RolloutCollector:
    def __init__(self, collector: Collector, states: StateSource, others: Sequence[Replica] = ()) -> None:
        self._pool = Pool([Replica(collector, states), *others])
        self._store, self._model = collector.store, collector.model
        self.surprisal_threshold = 0.0  # set by `pilot`
        self._refusals: set[tuple[str, str | None]] = set()

    @staticmethod
    def pilot_requests(asks: list[PlannedRequest]) -> list[PlannedRequest]:
        wanted = [ask for ask in asks if ask.source.prefixes]
        plain = [a for a in wanted if a.source.use == "answers" and not (a.settings or a.question.reply)]
        return sorted(plain or wanted, key=lambda ask: ask.question.seed)[:_PILOT_QUESTIONS]

    async def pilot(self, asks: list[PlannedRequest], concurrency: int) -> None:
        """Set the surprisal threshold, on which the prefixes of all answers depend."""

        async def greedy_logprobs(ask: PlannedRequest, replica: Replica) -> list[float]:
            answers = await self._answers(replica, ask, ask.requests[0])
            await gather_or_cancel(self._tapped(replica, a) for a in answers)  # while they have their rows
            return [logprob for answer in answers for logprob in answer.logprobs]

        if pilot := self.pilot_requests(asks):
            found = await self._spread(greedy_logprobs, pilot, concurrency, "Piloting")
            self.surprisal_threshold = round(
                -float(np.quantile(np.concatenate([*found, [0]]), _SURPRISING_SHARE)), 2
            )

    async def collect(self, asks: list[PlannedRequest], concurrency: int) -> list[Rollout]:
        async def draw(replica: Replica, ask: PlannedRequest, request: Json) -> list[Rollout]:
            role: Role = "vote" if request is ask.vote else "usual"
            # States are taken at once, while the engine still has the answers in its cache.
            answers = await self._answers(replica, ask, request)
            return await gather_or_cancel(
                self._rollout(replica, ask, request["temperature"], role, a, 0) for a in answers
            )

        async def draw_all(ask: PlannedRequest, replica: Replica) -> list[list[Rollout]]:
            return await gather_or_cancel(draw(replica, ask, request) for request in ask.requests)

        drawn = await self._spread(draw_all, asks, concurrency, "Answering")
        return [rollout for groups in drawn for group in groups for rollout in group]

    async def continuation(self, parent: Rollout, position: Position, seed: int) -> Rollout:
        """Another way on from a prefix of `parent`, as a whole answer."""
        room = self.room_after(parent, position)
        request = parent.ask.request(temperature=parent.temperature, seed=seed, max_tokens=room)

        async def draw(replica: Replica) -> Rollout:
            answer = await replica.collector.continuation(request, parent.answer.up_to(position))
            return await self._rollout(
                replica, parent.ask, parent.temperature, "continuation", answer, position.tokens
            )

        return await self._pool.run(draw)

    async def forced(self, parent: Rollout, count: int, closing: list[int]) -> Rollout | None:
        """The answer that follows where the thoughts of `parent` are closed after `count` tokens."""
        thoughts, origin = parent.answer.up_to(Position(count, 0)), count + len(closing)
        said, reasoning = "".join(thoughts.tokens), thoughts.reasoning.lstrip()
        closed = replace(
            thoughts,
            token_ids=thoughts.token_ids + closing,
            logprobs=thoughts.logprobs + [0.0] * len(closing),
            tokens=thoughts.tokens + [""] * len(closing),
            reasoning=said[max(said.find(reasoning[:8]), 0) :],
        )
        if (room := min(self.room_after(parent, Position(origin, 0)), _FORCED_TOKENS)) < 1:
            return None
        request = going_on(parent.ask.request(temperature=parent.temperature))
        request |= {"seed": parent.ask.question.seed + count, "max_tokens": room}

        async def draw(replica: Replica) -> Rollout:
            answer = await replica.collector.continuation(request, closed)
            return await self._rollout(
                replica, parent.ask, parent.temperature, "continuation", answer, origin, count
            )

        return await self._pool.run(draw)

    def room_after(self, rollout: Rollout, position: Position) -> int:
        in_context = self._model.context_length - 1 - len(rollout.answer.prompt_ids)
        return min(rollout.ask.source.max_tokens, in_context) - position.tokens

    async def _spread(
        self,
        work: Callable[[PlannedRequest, Replica], Awaitable[_Result]],
        asks: list[PlannedRequest],
        concurrency: int,
        label: str,
    ) -> list[_Result]:
        """`concurrency` is that of each replica."""
        return await map_with_progress(
            lambda ask: self._pool.run(partial(work, ask)), asks, concurrency * len(self._pool), label
        )

    async def _answers(self, replica: Replica, ask: PlannedRequest, request: Json) -> list[Generation]:
        if ask.question.served:
            return [replica.collector.served(ask.question.served)]
        try:
            return await replica.collector.generations(request, ask.source.name, ask.question.reply)
        except RequestError as error:
            if not (ask.source.optional and ask.settings):
                raise
            if (ask.source.name, error.param) not in self._refusals:
                self._refusals.add((ask.source.name, error.param))
                logger.warning("Requests of %s are left out: %s", ask.source.name, error)
            return []

    async def _rollout(
        self,
        replica: Replica,
        ask: PlannedRequest,
        temperature: float,
        role: Role,
        answer: Generation,
        origin: int,
        checkpoint: int | None = None,
    ) -> Rollout:
        tapped, last_layer = await self._tapped(replica, answer)
        rollout = Rollout(
            ask, temperature, role, replace(answer, rows=None), origin, {}, {}, tapped, checkpoint
        )
        counts = [
            len(answer.token_ids),
            *(leaf.tokens for leaf in rollout.leaves),
            *filter(None, [checkpoint]),
        ]
        if ask.source.prefixes and not ask.source.supplied:
            rollout = replace(rollout, prefixes=self._prefixes(rollout))
            counts += [0, *(position.tokens for position in rollout.prefixes)]
        counts = sorted(set(counts))
        states = await gather_or_cancel(
            self._state(replica.states, answer, count, last_layer) for count in counts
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

    async def _tapped(self, replica: Replica, answer: Generation) -> tuple[Loader | None, np.ndarray]:
        """A loader of the tapped layer's states, and the last layer's where they came with those."""
        source, last_layer = replica.states, np.empty(0)
        if not isinstance(source, TappedStates):
            return None, last_layer
        origin = ["tapped", source.tap.layer, self._model.name, answer.prompt_ids, answer.token_ids]
        rows = answer.rows
        if rows is None and not self._store.has(origin):
            rows = await source.rows(answer.all_ids, len(answer.prompt_ids))
        if rows is not None:
            # A served answer that meets its token limit has no state after its last token.
            self._store.put_matrix(
                origin, rows[: len(answer.token_ids) + (not answer.truncated), : source.width]
            )
            last_layer = rows[:, source.width :]
        return self._store.matrix(origin, source.width), last_layer

    async def _state(self, source: StateSource, answer: Generation, count: int, known: np.ndarray) -> Loader:
        token_ids = answer.prompt_ids + answer.token_ids[:count]
        origin = ["state", source.name, self._model.name, token_ids]
        if not self._store.has(origin):
            self._store.put_vector(
                origin, known[count] if count < len(known) else await source.state(token_ids)
            )
        return self._store.vector(origin)
