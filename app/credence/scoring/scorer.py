"""Scoring an answer, part of one, or a bare question: one read, then the adapter's arithmetic."""

import asyncio
import logging
import math
from dataclasses import dataclass

import numpy as np

from credence.adapter.feature_names import Purpose
from credence.adapter.format import Adapter
from credence.adapter.lora import Lora, stated_logit
from credence.adapter.readout import Calibrator, readout_inputs
from credence.adapter.scope import is_text_only, temperature_of
from credence.engines.base import Engine, Json, ServedModel
from credence.errors import CredenceError, RequestError
from credence.scoring.confidence import Confidence, Reason
from credence.scoring.features import answer_features, field_features, prefix_features, question_features
from credence.scoring.generation import Generation
from credence.scoring.json_fields import JsonField
from credence.settings import LoraTask, Strategy

logger = logging.getLogger(__name__)

# A read can queue behind generations. Past this, the answer goes out without a score.
READ_DEADLINE_SECONDS = 60.0
READS_IN_FLIGHT = 8  # for one answer
_SURPRISAL_WITHOUT_FIT = 1.5


@dataclass(frozen=True)
class Scorer:
    """No method raises for a failed read: a missing score is null, with a reason."""

    engine: Engine
    model: ServedModel
    adapter: Adapter | None

    @property
    def surprisal_threshold(self) -> float:
        fit = self.adapter.segments if self.adapter else None
        return fit.surprisal_threshold if fit else _SURPRISAL_WITHOUT_FIT

    def has(self, purpose: Purpose) -> bool:
        return self.adapter is not None and purpose in self.adapter.readouts

    def lora_for(self, task: LoraTask, param: str) -> Lora:
        if not (self.adapter and self.adapter.lora and task in self.adapter.lora.tasks):
            raise RequestError(
                f"`{task}` needs an adapter that was fitted with --lora-task {task}, and "
                f"{self.model.name} has none.",
                param=param,
            )
        return self.adapter.lora

    async def score(self, request: Json, answer: Generation | None) -> Confidence:
        if answer is None or self.adapter is None:
            return self._without_read(answer)
        answer = answer.readable_in(self.model.context_length)
        if not answer.token_ids:
            return self.confidence(None, "out_of_scope")
        confidence = await self._score(
            "answer", request, answer, answer_features(request["messages"], answer)
        )
        if confidence.calibrated and answer.truncated:
            return self.confidence(confidence.score, "truncated")
        return confidence

    async def score_stated(self, request: Json, answer: Generation | None) -> Confidence:
        """The usual read still decides whether the request is in scope."""
        lora, usual = self.lora_for("stated", "confidence.method"), await self.score(request, answer)
        if answer and usual.score is not None:
            read = await self._read(lora.name, request, answer.all_ids + lora.cue_ids, lora.digit_rows)
            if read is None:
                usual = self.confidence(None, "read_failed")
            else:
                usual.score = round(float(lora.stated(stated_logit(read))), 4)
        return usual.model_copy(update={"method": "stated"})

    async def score_prefix(self, request: Json, prefix: Generation | None, strategy: Strategy) -> Confidence:
        """The probability that going on from `prefix`, as `request` samples, ends in a right answer."""
        if prefix is None or self.adapter is None:
            return self._without_read(prefix)
        if self.adapter.segments is None:
            return self.confidence(None, "no_adapter")
        prefix = prefix.readable_in(self.model.context_length)
        statistics = prefix_features(request["messages"], prefix, temperature_of(request))
        return await self._score(
            "prefix", request, prefix, statistics, self.adapter.segments.calibrators[strategy]
        )

    async def score_question(self, request: Json, prompt_ids: list[int]) -> Confidence:
        if not self.has("question"):
            return self.confidence(None, "no_adapter")
        statistics = question_features(request["messages"], temperature_of(request))
        return await self._score(
            "question", request, Generation(prompt_ids, [], [], "", True, []), statistics
        )

    async def score_supplied(self, request: Json, answer: Generation) -> Confidence:
        if not answer.token_ids:
            return self.confidence(None, "out_of_scope")
        if not self.has("supplied"):
            return self._without_read(answer)
        return await self._score("supplied", request, answer, answer_features(request["messages"], answer))

    async def score_field(
        self, request: Json, answer: Generation, leaf: JsonField, leaves: list[JsonField]
    ) -> Confidence:
        statistics = field_features(request["messages"], answer, leaf, leaves)
        text = answer.up_to(leaf).readable_in(self.model.context_length)
        return await self._score("field", request, text, statistics)

    def confidence(self, score: float | None, reason: Reason | None) -> Confidence:
        return Confidence(
            score=score,
            calibrated=reason is None,
            reason=reason,
            method="cnf" if self.adapter else "logprob",
            adapter=self.adapter.id if self.adapter else None,
        )

    def _without_read(self, answer: Generation | None) -> Confidence:
        if answer is None:
            return self.confidence(None, "read_failed")
        lowest = math.exp(min(*answer.logprobs, 0.0)) if answer.logprobs else None
        return self.confidence(lowest, "no_adapter").model_copy(update={"method": "logprob"})

    async def _score(
        self,
        purpose: Purpose,
        request: Json,
        text: Generation,
        statistics: np.ndarray,
        calibrator: Calibrator | None = None,
    ) -> Confidence:
        assert self.adapter
        if not is_text_only(request):
            return self.confidence(None, "out_of_scope")
        readout, lora = self.adapter.readouts[purpose], self.adapter.lora
        model = lora.name if lora and "cnf" in lora.tasks and purpose == "answer" else self.model.name
        read = await self._read(model, request, text.all_ids, readout.rows)
        if read is None:
            return self.confidence(None, "read_failed")
        inputs = readout_inputs(read, statistics)
        score = round(float((calibrator or readout.calibrator)(readout.logits(inputs))), 4)
        scope = self.adapter.supplied_scope if purpose == "supplied" else self.adapter.scope
        if not (
            scope and scope.covers(request, len(text.prompt_ids), len(text.token_ids))
        ) or readout.is_unlike(inputs):
            return self.confidence(score, "out_of_scope")
        return self.confidence(score, None if self.adapter.labelled else "no_labels")

    async def _read(
        self, model: str, request: Json, token_ids: list[int], rows: list[int]
    ) -> np.ndarray | None:
        try:
            async with asyncio.timeout(READ_DEADLINE_SECONDS):
                return np.array(await self.engine.read(model, token_ids, rows, request.get("cache_salt")))
        except (CredenceError, TimeoutError) as error:
            # The engine's message may quote the prompt, so only the kind of failure is logged.
            logger.warning("A read failed (%s), so a score is missing", type(error).__name__)
            return None
