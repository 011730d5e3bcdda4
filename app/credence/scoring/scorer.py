"""Scoring an answer, part of one, or a bare question: one read, then the adapter's arithmetic."""

import asyncio
import logging
import math
from dataclasses import dataclass

import numpy as np

from credence.engines.base import Engine, Json, ServedModel
from credence.errors import CredenceError, RequestError
from credence.scoring.adapter import Adapter
from credence.scoring.confidence import Confidence, Reason
from credence.scoring.readout import Calibrator, Readout
from credence.scoring.scope import is_text_only, temperature_of
from credence.scoring.statistics import answer_statistics, prefix_statistics, question_statistics
from credence.scoring.transcript import Answer
from credence.settings import Strategy

logger = logging.getLogger(__name__)

# A read can queue behind generations. Past this, the answer goes out without a score.
READ_DEADLINE_SECONDS = 60.0


@dataclass(frozen=True)
class Scorer:
    """No method raises for a failed read: a missing score is null, with a reason."""

    engine: Engine
    model: ServedModel
    adapter: Adapter | None

    async def score(self, request: Json, answer: Answer | None) -> Confidence:
        if answer is None or self.adapter is None:
            return self._without_read(answer)
        answer = answer.readable_in(self.model.context_length)
        if not answer.token_ids:
            return self.confidence(None, "out_of_scope")
        statistics = answer_statistics(request["messages"], answer)
        confidence = await self._read(
            self.adapter, request, answer, self.adapter.readouts["answer"], statistics
        )
        if confidence.calibrated and answer.truncated:
            return self.confidence(confidence.score, "truncated")
        return confidence

    async def score_prefix(self, request: Json, prefix: Answer | None, strategy: Strategy) -> Confidence:
        """The probability that going on from `prefix`, as `request` samples, ends in a right answer."""
        if prefix is None or self.adapter is None:
            return self._without_read(prefix)
        if self.adapter.segments is None:
            return self.confidence(None, "no_adapter")
        prefix = prefix.readable_in(self.model.context_length)
        statistics = prefix_statistics(request["messages"], prefix, temperature_of(request))
        readout, calibrator = self.adapter.readouts["prefix"], self.adapter.segments.calibrators[strategy]
        return await self._read(self.adapter, request, prefix, readout, statistics, calibrator)

    async def score_question(self, request: Json, prompt_ids: list[int]) -> Confidence:
        if len(prompt_ids) >= self.model.context_length:
            raise RequestError(
                f"This model's maximum context length is {self.model.context_length} tokens, but the "
                f"prompt has {len(prompt_ids)}.",
                param="messages",
                code="context_length_exceeded",
            )
        if self.adapter is None or "question" not in self.adapter.readouts:
            return self.confidence(None, "no_adapter")
        statistics = question_statistics(request["messages"], temperature_of(request))
        nothing = Answer(prompt_ids, [], [], "", truncated=True, tokens=[])
        return await self._read(self.adapter, request, nothing, self.adapter.readouts["question"], statistics)

    def confidence(self, score: float | None, reason: Reason | None) -> Confidence:
        return Confidence(
            score=score,
            calibrated=reason is None,
            reason=reason,
            method="cnf" if self.adapter else "logprob",
            adapter=self.adapter.id if self.adapter else None,
        )

    def _without_read(self, answer: Answer | None) -> Confidence:
        if answer is None:
            return self.confidence(None, "read_failed")
        return self.confidence(
            math.exp(min(*answer.logprobs, 0.0)) if answer.logprobs else None, "no_adapter"
        )

    async def _read(
        self,
        adapter: Adapter,
        request: Json,
        text: Answer,
        readout: Readout,
        statistics: np.ndarray,
        calibrator: Calibrator | None = None,
    ) -> Confidence:
        if not is_text_only(request):
            return self.confidence(None, "out_of_scope")
        try:
            async with asyncio.timeout(READ_DEADLINE_SECONDS):
                read = await self.engine.read(
                    self.model.name, text.prompt_ids + text.token_ids, readout.rows, request.get("cache_salt")
                )
        except (CredenceError, TimeoutError) as error:
            # The engine's message may quote the prompt, so only the kind of failure is logged.
            logger.warning("A read failed (%s), so a score is missing", type(error).__name__)
            return self.confidence(None, "read_failed")
        score = readout.score(read, statistics, calibrator)
        return self.confidence(score, None if adapter.scope.covers(request, text) else "out_of_scope")
