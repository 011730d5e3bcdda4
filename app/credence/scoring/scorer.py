"""Scoring one finished answer: one read, then the adapter's arithmetic."""

import asyncio
import logging
import math
from dataclasses import dataclass

from credence.engines.base import Engine, Json, ServedModel
from credence.errors import CredenceError
from credence.scoring.adapter import Adapter
from credence.scoring.confidence import Confidence, Reason
from credence.scoring.scope import is_text_only
from credence.scoring.statistics import answer_statistics
from credence.scoring.transcript import Answer

logger = logging.getLogger(__name__)

# A read can queue behind generations. Past this, the answer goes out without a score.
READ_DEADLINE_SECONDS = 60.0


@dataclass(frozen=True)
class Scorer:
    engine: Engine
    model: ServedModel
    adapter: Adapter | None

    async def score(self, request: Json, answer: Answer | None) -> Confidence:
        """Never raises for the engine's faults: a missing score is null, with a reason."""
        if answer is None:
            return self._confidence(None, "read_failed")
        if self.adapter is None:
            lowest = math.exp(min(*answer.logprobs, 0.0)) if answer.logprobs else None
            return self._confidence(lowest, "no_adapter")
        answer = answer.readable_in(self.model.context_length)
        if not answer.token_ids or not is_text_only(request):
            return self._confidence(None, "out_of_scope")
        readout = self.adapter.readouts["answer"]
        try:
            async with asyncio.timeout(READ_DEADLINE_SECONDS):
                read = await self.engine.read(
                    self.model.name,
                    answer.prompt_ids + answer.token_ids,
                    readout.rows,
                    request.get("cache_salt"),
                )
        except (CredenceError, TimeoutError) as error:
            # The engine's message may quote the prompt, so only the kind of failure is logged.
            logger.warning("A read failed (%s), so an answer has no score", type(error).__name__)
            return self._confidence(None, "read_failed")
        score = readout.score(read, answer_statistics(request["messages"], answer))
        if not self.adapter.scope.covers(request, answer):
            return self._confidence(score, "out_of_scope")
        return self._confidence(score, "truncated" if answer.truncated else None)

    def _confidence(self, score: float | None, reason: Reason | None) -> Confidence:
        return Confidence(
            score=score,
            calibrated=reason is None,
            reason=reason,
            method="cnf" if self.adapter else "logprob",
            adapter=self.adapter.id if self.adapter else None,
        )
