"""The one way to decide that two replies give the same answer."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from credence.answers.embedder import Embedder
from credence.answers.entailment import ENTAILMENT, EntailmentModel
from credence.answers.gists import Gist, GistReader
from credence.answers.mathematics import same_solutions
from credence.answers.phrases import Statement, same_words
from credence.answers.quantities import evaluated, same_quantity
from credence.answers.reply import Reply
from credence.answers.symbolic import off_the_loop
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json

__all__ = ["Clusters", "Gist", "cluster_numbers"]

# Chosen on training questions. Embeddings only pick the pairs that are worth the entailment model's time.
_LEAST_SIMILARITY, _LEAST_ENTAILMENT, _MOST_CONTRADICTION = 0.45, 0.8, 0.5
_CLUSTERS_ASKED_ABOUT = 2
_FORMULA_SECONDS = 15
_PREMISE_CHARACTERS = 200

_Result = TypeVar("_Result")


class Clusters:
    """Groups the replies to one chat as they come. Each joins a cluster whose first reply agrees with it."""

    def __init__(
        self, messages: list[Json], embedder: Embedder, entailment: EntailmentModel = ENTAILMENT
    ) -> None:
        self._messages = messages
        self._embedder = embedder
        self._entailment = entailment
        self._leaders: list[Gist] = []
        self._adding = asyncio.Lock()
        self._formula_seconds = 0.0
        self._meanings: dict[str, np.ndarray] = {}

    @cached_property
    def _reader(self) -> GistReader:
        return GistReader(self._messages)

    @property
    def among_options(self) -> bool:
        return bool(self._reader.options)

    async def gist(self, reply: Reply) -> Gist:
        gist = await asyncio.to_thread(lambda: self._reader.read(reply))
        if any(term.value is None for term in gist.terms):
            return replace(
                gist, terms=await self._formulas(lambda: tuple(map(evaluated, gist.terms)), gist.terms)
            )
        return gist

    async def add(self, gist: Gist) -> int:
        """The number of the cluster that the gist joins or founds."""
        async with self._adding:
            index = await self._agreeing(gist, self._leaders)
            if index is None:
                self._leaders.append(gist)
                return len(self._leaders) - 1
            # Once "7 minutes" has joined "7", "7 hours" must not.
            if _has_unit(gist) and not _has_unit(self._leaders[index]):
                self._leaders[index] = gist
            return index

    def add_alone(self) -> int:
        """The number of a new cluster, which no other reply can join."""
        self._leaders.append(Gist())
        return len(self._leaders) - 1

    async def agree(self, a: Gist, b: Gist) -> bool:
        """Whether two gists give the same answer."""
        return await self._agreeing(a, [b]) is not None

    async def _agreeing(self, gist: Gist, others: list[Gist]) -> int | None:
        undecided: dict[int, Statement] = {}
        for index, other in enumerate(others):
            if same := await self._same_by_rules(gist, other):
                return index
            if same is None and other.statement:
                undecided[index] = other.statement
        if not (undecided and gist.statement):
            return None
        closeness = {
            index: await self._closeness(gist.statement, other) for index, other in undecided.items()
        }
        for index in sorted(closeness, key=lambda index: -closeness[index])[:_CLUSTERS_ASKED_ABOUT]:
            if closeness[index] >= _LEAST_SIMILARITY and await self._same_meaning(
                gist.statement, undecided[index]
            ):
                return index
        return None

    async def _closeness(self, a: Statement, b: Statement) -> float:
        """The cosine of what two statements add to the question, or 1 where one names the other's answer."""
        if _share_focus(a, b) or (a.is_name and b.is_name):
            return 1
        first, second = await gather_or_cancel([self._meaning(a.gist), self._meaning(b.gist)])
        return float(first @ second)

    async def _same_by_rules(self, a: Gist, b: Gist) -> bool | None:
        if a.value is not None or b.value is not None:
            return a.value == b.value
        if a.statement and b.statement:
            # Equal numbers in other units differ. Whether other numbers matter is for the words to say.
            if a.terms and b.terms and a.terms[0].value == b.terms[0].value:
                return same_quantity(a.terms[0], b.terms[0]) and same_words(a.statement, b.statement)
            return same_words(a.statement, b.statement)
        if all(any(term.value is None for term in gist.terms) for gist in (a, b)):
            return await self._formulas(lambda: same_solutions(a.terms, b.terms), a.terms == b.terms)
        return same_solutions(a.terms, b.terms, same_quantity)

    async def _same_meaning(self, a: Statement, b: Statement) -> bool:
        """Whether neither contradicts the other, and they share a focus or one entails the other."""
        asked = self._reader.asking[-_PREMISE_CHARACTERS:]
        texts = [f"{asked} {statement.sentence}" for statement in (a, b)]
        both_ways = await gather_or_cancel(
            [self._entailment.infer(*texts), self._entailment.infer(*texts[::-1])]
        )
        if max(inference.contradiction for inference in both_ways) > _MOST_CONTRADICTION:
            return False
        return _share_focus(a, b) or max(inference.entailment for inference in both_ways) >= _LEAST_ENTAILMENT

    async def _meaning(self, text: str) -> np.ndarray:
        if text not in self._meanings:
            self._meanings[text] = await self._embedder.embed(text)
        return self._meanings[text]

    async def _formulas(self, work: Callable[[], _Result], otherwise: _Result) -> _Result:
        """The result of work for math-verify, until the replies have used up their time with it."""

        def timed() -> _Result:
            if self._formula_seconds > _FORMULA_SECONDS:
                return otherwise
            start = time.monotonic()
            result = work()
            self._formula_seconds += time.monotonic() - start
            return result

        return await off_the_loop(timed)


def _has_unit(gist: Gist) -> bool:
    return any(term.unit for term in gist.terms)


def _share_focus(a: Statement, b: Statement) -> bool:
    """Whether both lead with one word, and one holds the other's whole answer. Names need more."""
    if not a.leading & b.leading or (a.is_name and b.is_name):
        return False
    return a.focus[0].words <= b.words or b.focus[0].words <= a.words


async def cluster_numbers(messages: list[Json], replies: list[Reply], embedder: Embedder) -> list[int]:
    """The cluster of each reply."""
    if len(replies) < 2:
        return [0] * len(replies)
    clusters = Clusters(messages, embedder)
    return [await clusters.add(gist) for gist in await gather_or_cancel(map(clusters.gist, replies))]
