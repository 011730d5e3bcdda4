"""Scoring one choice while it grows."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from credence import metrics
from credence.engines.base import Json
from credence.engines.deltas import Delta
from credence.scoring import doubts
from credence.scoring.claims import ClaimScorer
from credence.scoring.confidence import Claim, Confidence, Part, Segment
from credence.scoring.fields import with_fields
from credence.scoring.generation import Generation, Position, Transcript
from credence.scoring.lookahead import Explorer, revised_scores
from credence.scoring.options import ConfidenceOptions
from credence.scoring.positions import PositionFinder
from credence.scoring.scorer import READS_IN_FLIGHT, Scorer
from credence.scoring.thinking import ThoughtTracker
from credence.scoring.usage import Usage


class Tracker:
    """`feed` never waits for a segment's score. The tap gives it at once, and a read runs as a task.

    Segments and claims go to `report` in order. A tracker without `report` belongs to text that nobody has
    seen yet, which can still be cut after the engine has finished. Close it, to cancel what is still running.
    """

    def __init__(
        self,
        scorer: Scorer,
        request: Json,
        options: ConfidenceOptions,
        usage: Usage,
        report: Callable[[Part], Awaitable[None]] | None = None,
    ) -> None:
        self._scorer = scorer
        self._request = request
        self._options = options
        self._usage = usage
        self._report = report
        self._fit = scorer.segment_fit
        self._finder = None
        if options.segments != "none" and (self._fit or not scorer.adapter):
            self._finder = PositionFinder(options.segments, scorer.surprisal_threshold)
        self._transcript = Transcript()
        self._needs_no_request = scorer.is_tapped("prefix") and not options.lookahead
        # The limits on work count the branches of one position.
        self._in_flight = asyncio.Semaphore(1 if options.lookahead else READS_IN_FLIGHT)
        self._scoring: list[asyncio.Task[None]] = []
        self._segments: list[Segment] = []
        self._reported = 0
        self._claims: ClaimScorer | None = None
        self._may_have_claims = scorer.is_tapped("claim")
        self._claims_reported = 0
        # Without the tap each checkpoint holds up the stream for a read, so those are made only to stop.
        wants_scores = scorer.is_tapped("thought") and options.segments != "none"
        self.thoughts = None
        if wants_scores or options.stop_thinking_above is not None:
            self.thoughts = ThoughtTracker(scorer, request, options.stop_thinking_above)
        self._checkpoints_reported = 0
        self._characters = 0
        self.cut: Position | None = None  # once it is set, feed no more
        self.generation: Generation | None = None  # set by `finish`

    async def feed(self, delta: Delta, prompt_ids: list[int] | None) -> Delta:
        """The part of `delta` that is not cut. Pass it on, and then call `report_scores`."""
        if self.thoughts:
            delta = await self.thoughts.feed(delta, prompt_ids)
        transcript, characters = self._transcript, self._characters
        transcript.prompt_ids = prompt_ids
        transcript.feed(delta)
        self._characters += len(delta.content or "")
        self._follow_claims()
        for position in self._finder.follow(transcript) if self._finder else ():
            if self._needs_no_request and transcript.rows_are_whole:
                self._add(position, await self._score_prefix(position), can_cut=True)
                if self.cut:
                    tokens = len(transcript.token_ids) - len(delta.token_ids)
                    return delta.cut(self.cut.end - characters, self.cut.tokens - tokens)
            else:
                self._scoring.append(asyncio.create_task(self._add_later(position, self._scoring[-1:])))
        return delta

    async def report_scores(self) -> None:
        while self._report and self.thoughts and self._checkpoints_reported < len(self.thoughts.checkpoints):
            self._checkpoints_reported += 1
            await self._report(self.thoughts.checkpoints[self._checkpoints_reported - 1])
        while self._report and self._claims and (claims := self._shown_claims(self._claims_reported)):
            self._claims_reported += 1
            await self._report(claims[0])
        while self._report and self._reported < len(self._segments):
            self._reported += 1
            await self._report(self._segments[self._reported - 1])

    async def finish(self) -> Confidence:
        if not self.cut:
            confidence = await self._score_answer()
        if self.cut:
            self.close()
            self.generation = self._transcript.generation(self.cut)
            confidence = self._at_cut.with_score(self._at_cut.score, doubts.STOPPED)
            confidence.stopped = True
        elif self._options.segments != "none" and self._characters:
            self._append(self._characters, confidence)
        if self._claims and self.generation:
            self._claims.agreeing_with(confidence, self.generation)
        confidence.claims = self._shown_claims() if self._options.claims else None
        await self.report_scores()
        if self._fit and confidence.basis == "answer":
            revised = revised_scores([segment.score for segment in self._segments], self._fit.real_alpha)
            for segment, score in zip(self._segments, revised, strict=True):
                segment.revised_score = score
        for segment in self._segments if confidence.reason == "no_answer" else ():
            segment.calibrated = False
        confidence.segments = self._segments
        if self.thoughts:
            confidence.thoughts, confidence.stopped_thinking = (
                self.thoughts.checkpoints,
                bool(self.thoughts.answer_after),
            )
        return confidence

    def close(self) -> None:
        for task in self._scoring:
            task.cancel()

    def _follow_claims(self) -> None:
        transcript = self._transcript
        if self._may_have_claims and transcript.token_ids and transcript.prompt_ids:
            self._may_have_claims = False  # the state after the prompt settles it
            found = self._scorer.claim_scorer(
                self._request, transcript.prompt_ids, transcript.rows_between(0, 1)
            )
            self._claims = found if found and (self._options.claims or found.asks_for_long) else None
        if self._claims:
            self._claims.follow(transcript)

    def _shown_claims(self, first: int = 0) -> list[Claim]:
        claims = self._claims.claims[first:] if self._claims and self._options.claims else []
        return [claim for claim in claims if not self.cut or claim.end <= self.cut.end]

    async def _score_answer(self) -> Confidence:
        start = time.perf_counter()
        self.generation = self._transcript.generation()
        if self._claims and self.generation:
            self._claims.close(self.generation)
        if self._options.method == "stated":
            confidence = await self._scorer.score_stated(self._request, self.generation)
        else:
            confidence = await self._scorer.score(self._request, self.generation, self._claims)
        if self._options.fields:
            confidence = await with_fields(self._scorer, self._request, self.generation, confidence)
        for task in self._scoring:
            if not self.cut:
                await task
        metrics.SCORING_SECONDS.labels(self._scorer.model.name).observe(time.perf_counter() - start)
        return confidence

    async def _add_later(self, position: Position, earlier: list[asyncio.Task[None]]) -> None:
        async with self._in_flight:
            confidence = await self._score_prefix(position)
        for task in earlier:
            await task
        if not self.cut:
            self._add(position, confidence, self._report is None or self._transcript.finish_reason is None)
            await self.report_scores()

    async def _score_prefix(self, position: Position) -> Confidence:
        strategy, lookahead = self._options.segments, self._options.lookahead
        assert strategy != "none"
        prefix = self._transcript.generation(position)
        confidence = await self._scorer.score_prefix(self._request, prefix, strategy, self._claims)
        if lookahead and self._fit and prefix and confidence.score is not None:
            explorer = Explorer(self._scorer, self._request, strategy, lookahead, self._fit, self._usage)
            confidence.score = await explorer.integrated(prefix, confidence.score)
        return confidence

    def _add(self, position: Position, confidence: Confidence, can_cut: bool) -> None:
        self._append(position.end, confidence)
        if can_cut and confidence.calibrated and (confidence.score or 0) < (self._options.stop_below or 0):
            self.cut, self._at_cut = position, confidence

    def _append(self, end: int, confidence: Confidence) -> None:
        start = self._segments[-1].end if self._segments else 0
        self._segments.append(
            Segment(
                index=len(self._segments),
                start=start,
                end=end,
                score=confidence.score,
                calibrated=confidence.calibrated,
            )
        )
