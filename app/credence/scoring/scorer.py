"""Scoring an answer, part of one, or a bare question, from the tap's rows or else from one read."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

import numpy as np

from credence.adapter.calibration import Calibration, SegmentFit
from credence.adapter.feature_names import Purpose
from credence.adapter.format import Adapter, TapFit
from credence.adapter.lora import Lora, stated_logit
from credence.adapter.readout import readout_inputs
from credence.adapter.scope import is_text_only, temperature_of
from credence.answers.non_answers import is_non_answer
from credence.concurrency import give_way
from credence.engines.base import NEUTRAL_SAMPLING, Engine, Json, ServedModel, Tap
from credence.engines.deltas import Chunk
from credence.errors import CredenceError, RequestError
from credence.scoring import doubts
from credence.scoring.claims import ClaimScorer
from credence.scoring.confidence import Confidence, Doubt, Signal
from credence.scoring.generation import SCORING_FIELDS, Generation
from credence.scoring.heads import Span
from credence.scoring.json_fields import JsonField
from credence.scoring.sentences import sentences_in
from credence.settings import LoraTask, Strategy

logger = logging.getLogger(__name__)

# A read can queue behind generations. Past this, the answer goes out without a score.
READ_DEADLINE_SECONDS = 60.0
READS_IN_FLIGHT = 8  # for one answer
_SURPRISAL_WITHOUT_FIT = 1.5


@dataclass(frozen=True)
class Scorer:
    """One model on one engine. No method raises for a failed read: a missing score is null, with a reason."""

    engine: Engine
    model: ServedModel
    adapter: Adapter | None
    tap_fit: TapFit | None = None  # the adapter's, where the engine's tap has passed its checks
    sampling_defaults: Json = field(default_factory=NEUTRAL_SAMPLING.copy)

    @property
    def tap(self) -> Tap | None:
        return self.tap_fit.tap if self.tap_fit else None

    def is_tapped(self, purpose: Purpose) -> bool:
        return self.tap_fit is not None and purpose in self.tap_fit.heads

    def has(self, purpose: Purpose) -> bool:
        return self.adapter is not None and purpose in self.adapter.readouts

    def calibration(self, purpose: Purpose = "answer") -> Calibration:
        """That of the signal which scores `purpose`."""
        return (self.tap_fit if self.is_tapped(purpose) else self.adapter) or Calibration()

    @property
    def segment_fit(self) -> SegmentFit | None:
        return self.calibration("prefix").segments

    @property
    def surprisal_threshold(self) -> float:
        return self.segment_fit.surprisal_threshold if self.segment_fit else _SURPRISAL_WITHOUT_FIT

    def lora_for(self, task: LoraTask, param: str) -> Lora:
        if not (self.adapter and self.adapter.lora and task in self.adapter.lora.tasks):
            raise RequestError(
                f"`{task}` needs an adapter that was fitted with --lora-task {task}, and "
                f"{self.model.name} has none.",
                param=param,
            )
        return self.adapter.lora

    def resolved(self, request: Json) -> Json:
        """The request with every sampling setting spelled out, so that the engine and the score agree."""
        return request | {
            name: value for name, value in self.sampling_defaults.items() if request.get(name) is None
        }

    def room_after(self, request: Json, prompt_tokens: int, answer_tokens: int) -> int:
        """How many more tokens the request and the context allow."""
        limit = self.model.context_length - 1 - prompt_tokens
        wanted: int = request.get("max_completion_tokens") or request.get("max_tokens") or limit
        return min(limit, wanted) - answer_tokens

    async def complete(self, request: Json) -> Chunk:
        return await self.engine.complete(self._with_signals(request), self.tap)

    def stream(self, request: Json, after: Sequence[int] = ()) -> AsyncGenerator[Chunk, None]:
        return self.engine.stream(self._with_signals(request), self.tap, after)

    def claim_scorer(
        self, request: Json, prompt_ids: list[int], rows: np.ndarray | None
    ) -> ClaimScorer | None:
        """For one answer, whose first `rows` these are. None where its sentences cannot be scored."""
        if not (self.adapter and self.tap_fit and self.is_tapped("claim") and is_text_only(request)):
            return None
        return None if rows is None else ClaimScorer(self.adapter, self.tap_fit, request, prompt_ids, rows[0])

    async def score(
        self, request: Json, answer: Generation | None, claims: ClaimScorer | None = None
    ) -> Confidence:
        """`claims` has followed the answer, which then need not be read again."""
        return await self._score_whole("answer", request, answer, self._if_long(request, answer, claims))

    async def score_supplied(
        self, request: Json, answer: Generation, claims: ClaimScorer | None
    ) -> Confidence:
        """`claims` has read the answer. The head for supplied answers knows only those of one sentence."""
        has_long = bool(self.tap_fit and self.tap_fit.long)
        if claims and not (
            claims.asks_for_long or (has_long and len(claims.claims) > 1 and not claims.is_unlike)
        ):
            claims = None
        confidence = await self._score_whole("supplied", request, answer, claims)
        if claims and confidence.calibrated and not (self.adapter and self.adapter.knows_writer):
            return confidence.with_score(confidence.score, doubts.OTHER_WRITER)
        is_known = claims or (self.adapter and self.adapter.saw_own_supplied)
        if confidence.calibrated and not is_known and len(sentences_in(answer)) > 1:
            return confidence.with_score(confidence.score, doubts.SEVERAL_SENTENCES)
        return confidence

    async def score_stated(self, request: Json, answer: Generation | None) -> Confidence:
        """The number that a LoRA says. The usual score still decides whether the request is in scope."""
        lora, usual = self.lora_for("stated", "confidence.method"), await self.score(request, answer)
        if answer and usual.score:
            read = await self._read(lora.name, request, answer.all_ids + lora.cue_ids, lora.digit_rows)
            if read is None:
                usual = usual.with_score(None, doubts.READ_FAILED)
            else:
                doubt = self.doubt_of("stated", usual, self.adapter) or (
                    doubts.TRUNCATED if answer.truncated else None
                )
                usual = usual.with_score(round(float(lora.stated(stated_logit(read))), 4), doubt)
        return usual.model_copy(update={"method": "stated", "signal": "read"})

    async def score_prefix(
        self, request: Json, prefix: Generation | None, strategy: Strategy, claims: ClaimScorer | None = None
    ) -> Confidence:
        """The probability that going on from `prefix`, as `request` samples, ends in a right answer."""
        if prefix is None or self.adapter is None:
            return self._from_logprobs(prefix, doubts.NO_ADAPTER)
        if claims := self._if_long(request, prefix, claims, is_prefix=True):
            return self._by_claims(claims, prefix, is_prefix=True)
        return await self._score("prefix", request, prefix, strategy=strategy)

    async def score_thoughts(self, request: Json, thoughts: Generation | None) -> Confidence:
        """The probability of a right answer, if the model had to give one after these."""
        if thoughts is None:
            return self.confidence(None, doubts.READ_FAILED)
        return await self._score("thought", request, thoughts)

    async def score_question(self, request: Json, prompt: Generation) -> Confidence:
        return await self._score("question", request, prompt)

    async def score_field(
        self, request: Json, answer: Generation, own: JsonField, fields: list[JsonField]
    ) -> Confidence:
        return await self._score("field", request, answer, own, fields)

    def confidence(
        self, score: float | None, doubt: Doubt | None, signal: Signal | None = None
    ) -> Confidence:
        usual: Signal = "tap" if self.is_tapped("answer") else "read" if self.adapter else "logprob"
        return Confidence(
            score=score,
            calibrated=doubt is None,
            reason=doubt and doubt.reason,
            detail=doubt and doubt.detail,
            method="logprob" if (signal or usual) == "logprob" else "cnf",
            signal=signal or usual,
            adapter=self.adapter.id if self.adapter else None,
        )

    def doubt_of(self, head: str, beside: Confidence, calibration: Calibration | None) -> Doubt | None:
        """The doubt about a score that `head` gives, for a request whose own score is `beside`."""
        if beside.reason not in (None, "unproven") or beside.score is None:
            return beside.doubt
        if beside.basis == "claims" and head != "long_vote":
            return doubts.LONG
        return None if calibration and calibration.is_proven(head) else doubts.unproven(head)

    def _with_signals(self, request: Json) -> Json:
        return request | ({"return_token_ids": True} if self.tap_fit else SCORING_FIELDS)

    def _if_long(
        self, request: Json, text: Generation | None, claims: ClaimScorer | None, is_prefix: bool = False
    ) -> ClaimScorer | None:
        """The scores of the sentences of `text`, where those decide its own."""
        if text is None or text.calls:
            return None
        found = claims or self.claim_scorer(request, text.prompt_ids, text.rows)
        if not (found and found.asks_for_long):
            return None
        return claims or found.read(text, is_prefix)

    def _by_claims(self, claims: ClaimScorer, text: Generation, is_prefix: bool = False) -> Confidence:
        confidence = self.confidence(*claims.score_of(text, is_prefix), "tap")
        confidence.basis = "claims"
        return confidence

    async def _score_whole(
        self, purpose: Purpose, request: Json, answer: Generation | None, claims: ClaimScorer | None
    ) -> Confidence:
        if answer is None:
            return self.confidence(None, doubts.READ_FAILED)
        if not answer.token_ids:
            return self.confidence(None, doubts.EMPTY)
        if answer.is_cut_in_thought:
            return self.confidence(None, doubts.STILL_THINKING)
        if answer.truncated and not answer.text.strip():  # as in the middle of a tool call
            return self.confidence(None, doubts.TRUNCATED)
        await give_way()
        if is_non_answer(request["messages"], answer.reply):
            return self.confidence(0.0, doubts.NO_ANSWER)  # the grader marks it wrong, by the same test
        if not (claims or self.has(purpose)):
            return self._from_logprobs(
                answer, doubts.headless(purpose) if self.adapter else doubts.NO_ADAPTER
            )
        confidence = (
            self._by_claims(claims, answer) if claims else await self._score(purpose, request, answer)
        )
        if confidence.calibrated and (answer.truncated or len(answer.all_ids) >= self.model.context_length):
            return confidence.with_score(confidence.score, doubts.TRUNCATED)
        return confidence

    def _from_logprobs(self, text: Generation | None, doubt: Doubt) -> Confidence:
        if text is None:
            return self.confidence(None, doubts.READ_FAILED)
        return self.confidence(
            math.exp(min(*text.logprobs, 0.0)) if text.logprobs else None, doubt, "logprob"
        )

    async def _score(
        self,
        purpose: Purpose,
        request: Json,
        text: Generation,
        own: JsonField | None = None,
        fields: Sequence[JsonField] = (),
        strategy: Strategy | None = None,
    ) -> Confidence:
        adapter = self.adapter
        if adapter is None or not self.has(purpose):
            return self.confidence(None, doubts.headless(purpose) if adapter else doubts.NO_ADAPTER)
        await give_way()
        if not is_text_only(request):
            return self.confidence(None, doubts.NOT_TEXT)
        text = text if own else text.readable_in(self.model.context_length)
        span = Span(purpose, request["messages"], temperature_of(request), text, own, fields)
        fit: Calibration
        signal: Signal
        if self.tap_fit and purpose in self.tap_fit.heads and text.rows is not None:
            fit, signal, head = self.tap_fit, "tap", self.tap_fit.heads[purpose]
            rows = text.rows[:, self.tap_fit.columns[purpose]]
            logit, is_unlike = head.logit(*span.tap_inputs(rows)), head.is_unlike(rows[0])
            calibrator = head.calibrator
        else:
            fit, signal, readout = adapter, "read", adapter.readouts[purpose]
            lora = (
                adapter.lora if adapter.lora and "cnf" in adapter.lora.tasks and purpose == "answer" else None
            )
            read = await self._read((lora or self.model).name, request, span.read_ids, readout.rows)
            if read is None:
                return self.confidence(None, doubts.READ_FAILED, signal)
            await give_way()
            inputs = readout_inputs(read, span.read_features())
            logit, is_unlike = float(readout.logits(inputs)), bool(readout.is_unlike(inputs))
            calibrator = readout.calibrator
        if strategy and fit.segments:
            calibrator = fit.segments.calibrators[strategy]
        scope = adapter.head_scopes.get(purpose, adapter.scope)
        if excess := scope.excess(request, len(text.prompt_ids), span.end):
            doubt: Doubt | None = doubts.out_of_scope(excess)
        elif is_unlike or not adapter.labelled:
            doubt = doubts.UNLIKE if is_unlike else doubts.NO_LABELS
        else:
            doubt = None if fit.is_proven(purpose) else doubts.unproven(purpose)
        return self.confidence(round(float(calibrator(np.array(logit))), 4), doubt, signal)

    async def _read(
        self, model: str, request: Json, token_ids: list[int], rows: list[int]
    ) -> np.ndarray | None:
        token_ids = token_ids[: self.model.context_length - 1]  # a read generates one token
        try:
            async with asyncio.timeout(READ_DEADLINE_SECONDS):
                return np.array(await self.engine.read(model, token_ids, rows, request.get("cache_salt")))
        except (CredenceError, TimeoutError) as error:
            # The engine's message may quote the prompt, so only the kind of failure is logged.
            logger.warning("A read failed (%s), so a score is missing", type(error).__name__)
            return None
