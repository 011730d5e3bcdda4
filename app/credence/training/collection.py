"""The part of a fit that needs the engine: answers, their states and their grades."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import chain

from credence.answers.embedder import Embedder
from credence.answers.judge import Grader, all_right
from credence.concurrency import gather_or_cancel
from credence.data.collector import Collector, require_same_model
from credence.data.run_store import RunStore
from credence.engines.base import Engine, ServedModel
from credence.engines.selection import open_embedded
from credence.errors import CredenceError, UnfitEngine
from credence.long_runs import map_with_progress
from credence.settings import StateMethod
from credence.training.consistency import agreements
from credence.training.dataset import Dataset
from credence.training.output_embedding import OutputEmbedding
from credence.training.plan import PlannedRequest
from credence.training.recipe import Continuations
from credence.training.rollouts import Replica, Rollout, RolloutCollector
from credence.training.states import RecoveredStates, StateSource, TappedStates, check_states
from credence.training.thinking import force_answers, thought_end_of
from credence.training.tree import grow_trees

logger = logging.getLogger(__name__)


@asynccontextmanager
async def open_states(
    method: StateMethod | None,
    layer: int | None,
    engine: Engine,
    model: str,
    weights: str,
    embedding: OutputEmbedding,
    needed: list[int],
) -> AsyncIterator[StateSource]:
    """The tap where there is one. The states reproduce the logits of the `needed` rows, among others."""
    states: StateSource | None = None
    with ExitStack() as stack:
        try:
            if method != "http":
                states = TappedStates(engine, model, await engine.open_tap(model, layer), embedding)
        except UnfitEngine as error:
            if method == "local":
                local = stack.enter_context(open_embedded(weights))
                states = TappedStates(local, weights, await local.open_tap(weights, layer), embedding)
            else:
                logger.warning(
                    "The adapter gets no heads for the tap, and each state takes many reads. %s", error
                )
        yield states or RecoveredStates(engine, model, embedding, needed)


@dataclass(frozen=True)
class DatasetBuilder:
    engine: Engine
    model: ServedModel
    embedding: OutputEmbedding
    states: StateSource
    grader: Grader
    store: RunStore
    embedder: Embedder
    concurrency: int

    async def build(
        self, asks: list[PlannedRequest], continuations: Continuations, others: Sequence[Engine] = ()
    ) -> Dataset:
        """`others` are more replicas, which share the work."""
        await check_states(self.states, self.engine, self.model.name, self.embedding)
        await require_same_model(self.engine, self.model.name, self.store)
        if logged := next((a for a in asks if a.question.is_logged and a.source.use == "answers"), None):
            await require_no_thinking(self.engine, self.model.name, logged)
        more = list(filter(None, await gather_or_cancel(map(self._alike, others))))
        collector = RolloutCollector(*self._replica(self.engine, self.states), more)
        labelled = bool(self.grader.judge) or all(ask.source.labelled for ask in asks)
        if not (labelled and isinstance(self.states, TappedStates)):  # the head for sentences needs both
            asks = [ask for ask in asks if ask.source.use not in ("claims", "contrast")]
        answer_count = sum(request.get("n", 1) for ask in asks for request in ask.requests)
        logger.info(
            "The fit takes %d answers to %d questions, from %d of %d replicas, and continues prefixes for "
            "up to %d tokens",
            *(answer_count, len(asks), len(more) + 1, len(others) + 1, continuations.token_budget),
        )
        await collector.pilot(asks, self.concurrency)
        drawn = await collector.collect(asks, self.concurrency)
        thought_end = thought_end_of(drawn)
        forced = await force_answers(drawn, collector, thought_end, self.concurrency) if labelled else []
        drawn = _without_cut_thoughts(drawn)
        trees = await grow_trees(drawn, collector, self.embedder, continuations) if labelled else []
        answers = [
            rollout
            for rollout in chain(drawn, *trees, forced)
            if rollout.ask.source.use in ("answers", "sca", "supplied")
        ]
        targets = await self._grades(answers) if labelled else await agreements(answers, self.embedder)
        sentences = await self._sentence_grades(
            [r for r in drawn if r.ask.source.use == "claims" and r.is_answer]
        )
        targets |= {
            r: float(right) for r, some in sentences.items() if (right := all_right(some)) is not None
        }
        return Dataset(
            self.engine,
            self.model.name,
            self.embedding,
            self.states,
            drawn,
            trees,
            collector.surprisal_threshold,
            targets,
            self.grader.name if labelled else None,
            forced=forced,
            thought_end=thought_end,
            sentence_grades=sentences,
        )

    def _replica(self, engine: Engine, states: StateSource) -> Replica:
        tap = states.tap if isinstance(states, TappedStates) and states.engine is engine else None
        return Replica(Collector(engine, self.model, self.store, tap), states)

    async def _alike(self, engine: Engine) -> Replica | None:
        """Another replica, unless its weights differ from the first's or it cannot give the same states."""
        states, name = self.states, self.model.name
        try:
            await engine.check(self.model)
            await require_same_model(engine, name, self.store)
            if isinstance(states, RecoveredStates):
                states = states.on(engine)
            elif isinstance(states, TappedStates) and states.engine is self.engine:
                states = TappedStates(
                    engine, name, await engine.open_tap(name, states.tap.layer), self.embedding
                )
        except CredenceError as error:
            logger.warning("A replica is unlike the first, so the fit does not use it. %s", error)
            return None
        return self._replica(engine, states)

    async def _grades(self, rollouts: list[Rollout]) -> dict[Rollout, float]:
        async def grade(rollout: Rollout) -> float:
            return float(await self.grader.grade(rollout.ask.question, rollout.answer.reply))

        return dict(
            zip(rollouts, await map_with_progress(grade, rollouts, self.concurrency, "Grading"), strict=True)
        )

    async def _sentence_grades(self, rollouts: list[Rollout]) -> dict[Rollout, list[bool | None]]:
        async def grade(rollout: Rollout) -> list[bool | None]:
            question, text = rollout.ask.question, rollout.answer.text
            return await gather_or_cancel(
                self.grader.grade_sentence(question, text, s.start, s.end) for s in rollout.sentences
            )

        found = (
            await map_with_progress(grade, rollouts, self.concurrency, "Grading sentences")
            if rollouts
            else []
        )
        return dict(zip(rollouts, found, strict=True))


def _without_cut_thoughts(drawn: list[Rollout]) -> list[Rollout]:
    """Such an answer is neither right nor wrong. The scope tests need only its request."""
    kept = [r for r in drawn if not r.answer.is_cut_in_thought or r.ask.source.use in ("scope", "contrast")]
    if len(kept) < len(drawn):
        logger.warning(
            "%d of %d answers are left out, since their limit came in mid-thought. --max-tokens raises it",
            *(len(drawn) - len(kept), len(drawn)),
        )
    return kept


async def require_no_thinking(engine: Engine, model: str, ask: PlannedRequest) -> None:
    reply = await engine.complete(ask.request(model=model, max_tokens=4, temperature=0))
    if any(delta.reasoning or "<think>" in (delta.content or "") for delta in reply.deltas):
        raise CredenceError(
            f"{model} thinks before it answers, and logged replies lack those thoughts. Give "
            "questions with their right answers, or a --request-template that turns thinking off."
        )
