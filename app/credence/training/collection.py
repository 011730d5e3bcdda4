"""The part of a fit that needs the engine: answers, their states and their grades."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from credence.answers.embedder import Embedder
from credence.answers.judge import Grader
from credence.data.run_store import RunStore
from credence.engines.base import Engine, LocalModel, ServedModel
from credence.engines.selection import open_embedded
from credence.errors import CredenceError
from credence.long_runs import map_with_progress
from credence.settings import StateMethod
from credence.training.consistency import agreements
from credence.training.dataset import Dataset
from credence.training.output_embedding import OutputEmbedding
from credence.training.plan import PlannedRequest
from credence.training.recipe import Continuations
from credence.training.rollouts import Collector, Rollout, require_same_model
from credence.training.states import LocalStates, RecoveredStates, StateSource, check_states
from credence.training.tree import grow_trees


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
class DatasetBuilder:
    engine: Engine
    model: ServedModel
    embedding: OutputEmbedding
    states: StateSource
    grader: Grader
    store: RunStore
    embedder: Embedder
    concurrency: int

    async def dataset(self, asks: list[PlannedRequest], continuations: Continuations) -> Dataset:
        await check_states(self.states, self.engine, self.model.name, self.embedding)
        await require_same_model(self.engine, self.model.name, self.store)
        if logged := next(
            (a for a in asks if a.question.reply is not None and a.source.use == "answers"), None
        ):
            await require_no_thinking(self.engine, self.model.name, logged)
        collector = Collector(self.engine, self.model, self.states, self.store)
        drawn = await collector.collect(asks, self.concurrency)
        labelled = bool(self.grader.judge) or all(ask.source.labelled for ask in asks)
        trees = await grow_trees(drawn, collector, self.embedder, continuations) if labelled else []
        answers = [rollout for rollout in chain(drawn, *trees) if rollout.ask.source.use != "scope"]
        targets = await self._grades(answers) if labelled else await agreements(answers, self.embedder)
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
        )

    async def _grades(self, rollouts: list[Rollout]) -> dict[Rollout, float]:
        async def grade(rollout: Rollout) -> float:
            return float(await self.grader.grade(rollout.ask.question, rollout.answer.reply))

        return dict(
            zip(rollouts, await map_with_progress(grade, rollouts, self.concurrency, "Grading"), strict=True)
        )


async def require_no_thinking(engine: Engine, model: str, ask: PlannedRequest) -> None:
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
