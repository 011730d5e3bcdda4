"""The part of a fit that needs the engine: answers, their states and their grades."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from credence.engines.base import Engine, LocalModel, ServedModel
from credence.engines.selection import open_embedded
from credence.errors import CredenceError
from credence.fitting.asks import Ask
from credence.fitting.consistency import agreements
from credence.fitting.harvest import Harvest
from credence.fitting.output_embedding import OutputEmbedding
from credence.fitting.recipe import Continuations
from credence.fitting.rollouts import Collector, Rollout, require_same_model
from credence.fitting.states import LocalStates, RecoveredStates, StateSource, check_states
from credence.fitting.tree import grow_trees
from credence.long_runs import map_with_progress
from credence.questions.judge import Grader
from credence.sampling.embedder import Embedder
from credence.settings import StateMethod


@contextmanager
def open_states(
    method: StateMethod | None,
    engine: Engine,
    model: str,
    weights: str,
    embedding: OutputEmbedding,
    needed: list[int],
) -> Iterator[StateSource]:
    """The states reproduce the logits of the `needed` rows, among others."""
    if isinstance(engine, LocalModel) and method != "http":
        yield LocalStates(engine, embedding)
    elif method == "local":
        with open_embedded(weights) as local:
            yield LocalStates(local, embedding)
    else:
        yield RecoveredStates(engine, model, embedding, needed)


@dataclass(frozen=True)
class Harvester:
    engine: Engine
    model: ServedModel
    embedding: OutputEmbedding
    states: StateSource
    grader: Grader
    embedder: Embedder
    concurrency: int

    async def harvest(self, asks: list[Ask], continuations: Continuations) -> Harvest:
        await check_states(self.states, self.engine, self.model.name, self.embedding)
        await require_same_model(self.engine, self.model.name, self.grader.store)
        if logged := next(
            (a for a in asks if a.question.reply is not None and a.source.use == "answers"), None
        ):
            await require_no_thinking(self.engine, self.model.name, logged)
        collector = Collector(self.engine, self.model, self.states, self.grader.store)
        drawn = await collector.collect(asks, self.concurrency)
        labelled = bool(self.grader.judge) or all(ask.source.labelled for ask in asks)
        trees = await grow_trees(drawn, collector, self.embedder, continuations) if labelled else []
        answers = [rollout for rollout in chain(drawn, *trees) if rollout.ask.source.use != "scope"]
        targets = await self._grades(answers) if labelled else await agreements(answers, self.embedder)
        return Harvest(
            self.engine,
            self.model.name,
            self.embedding,
            self.states,
            drawn,
            trees,
            collector.surprisal_threshold,
            targets,
            self.grader.name if labelled else None,
        )

    async def _grades(self, rollouts: list[Rollout]) -> dict[Rollout, float]:
        async def grade(rollout: Rollout) -> float:
            return float(await self.grader.grade(rollout.ask.question, rollout.answer.said))

        return dict(
            zip(rollouts, await map_with_progress(grade, rollouts, self.concurrency, "Grading"), strict=True)
        )


async def require_no_thinking(engine: Engine, model: str, ask: Ask) -> None:
    reply = await engine.complete(ask.request(model=model, max_tokens=4, temperature=0))
    message = reply["choices"][0]["message"]
    if (
        message.get("reasoning")
        or message.get("reasoning_content")
        or "<think>" in (message.get("content") or "")
    ):
        raise CredenceError(
            f"{model} thinks before it answers, and logged replies lack those thoughts. Give "
            "questions with their right answers, or a --request-template that turns thinking off."
        )
