"""Drawing the samples of one question, a few at a time."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from credence.answers.embedder import Embedder
from credence.answers.equivalence import Clusters, Gist
from credence.errors import EngineError
from credence.policies.choices import Job, Sample, draw_sample

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draw:
    sample: Sample
    cluster: int | None  # None: it has no score, is no answer or was cut by `stop_below`, and takes no part
    is_greedy: bool


def is_dropped(sample: Sample) -> bool:
    """Whether a sample is known to be no answer. It has no vote, and agrees with no other."""
    return sample.confidence.stopped or sample.confidence.reason == "no_answer"


class Drawer:
    def __init__(self, job: Job, embedder: Embedder, greedy_index: int | None = None) -> None:
        self._job = job
        self._greedy_index = greedy_index
        self.clusters = Clusters(job.request["messages"], embedder)
        self.failed = 0

    async def draws(self, indices: range, at_once: int) -> AsyncGenerator[Draw, None]:
        """In the order of `indices`, since the samples that finish first are the short ones.

        Closing it cancels the samples in flight. A sample that fails is passed over, unless all do.
        """
        waiting = iter(indices)
        running: deque[asyncio.Task[tuple[Sample, Gist | None]]] = deque()
        try:
            for due in indices:
                while len(running) < at_once and (index := next(waiting, None)) is not None:
                    running.append(asyncio.create_task(self._draw(index)))
                try:
                    sample, gist = await running.popleft()
                except EngineError as error:
                    self.failed += 1
                    if self.failed == len(indices):
                        raise
                    logger.warning("A sample failed (%s)", type(error).__name__)
                else:
                    yield Draw(sample, await self._cluster(sample, gist), due == self._greedy_index)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _cluster(self, sample: Sample, gist: Gist | None) -> int | None:
        if gist is None:
            return None
        # Two long answers can open alike, and differ in the sentence that is wrong.
        return (
            self.clusters.add_alone()
            if sample.confidence.basis == "claims"
            else await self.clusters.add(gist)
        )

    async def _draw(self, index: int) -> tuple[Sample, Gist | None]:
        request = self._job.single(index) | ({"temperature": 0} if index == self._greedy_index else {})
        sample = await draw_sample(self._job, request)
        if sample.generation is None or sample.confidence.score is None or is_dropped(sample):
            return sample, None
        return sample, await self.clusters.gist(sample.generation.reply)
