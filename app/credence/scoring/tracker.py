"""Scoring one choice while it grows."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from credence import metrics
from credence.engines.base import Json
from credence.scoring.confidence import Confidence, Segment
from credence.scoring.fields import score_fields
from credence.scoring.generation import Generation, Position, Transcript
from credence.scoring.lookahead import Explorer, revised_scores
from credence.scoring.options import ConfidenceOptions
from credence.scoring.positions import PositionFinder
from credence.scoring.scorer import READS_IN_FLIGHT, Scorer
from credence.scoring.usage import Usage


class Tracker:
    """`feed` never waits: reads run as tasks, and their segments go to `report` in order.

    A tracker without `report` belongs to text that nobody has seen yet, which can still be cut after
    the engine has finished. Close it, to cancel what is still running.
    """

    def __init__(
        self,
        scorer: Scorer,
        request: Json,
        options: ConfidenceOptions,
        usage: Usage,
        report: Callable[[Segment], Awaitable[None]] | None = None,
    ) -> None:
        self._scorer = scorer
        self._request = request
        self._options = options
        self._usage = usage
        self._report = report
        self._fit = scorer.adapter.segments if scorer.adapter else None
        self._finder = None
        if options.segments != "none" and (self._fit or not scorer.adapter):
            self._finder = PositionFinder(options.segments, scorer.surprisal_threshold)
        self._transcript = Transcript()
        self._prompt_ids: list[int] | None = None
        # The limits on work count the branches of one position.
        self._in_flight = asyncio.Semaphore(1 if options.lookahead else READS_IN_FLIGHT)
        self._scoring: list[asyncio.Task[None]] = []
        self._segments: list[Segment] = []
        self.cut: Position | None = None  # once it is set, feed no more
        self.answer: Generation | None = None  # set by `finish`

    def feed(self, choice: Json, prompt_ids: list[int] | None) -> None:
        self._prompt_ids = prompt_ids
        self._transcript.feed(choice)
        self._usage.prompt_tokens = len(prompt_ids or ())
        self._usage.answer_tokens += len(choice.get("token_ids") or ())
        for position in self._finder.follow(self._transcript) if self._finder else ():
            self._scoring.append(asyncio.create_task(self._add_segment(position, self._scoring[-1:])))

    async def finish(self) -> Confidence:
        if not self.cut:
            start = time.perf_counter()
            self.answer = self._transcript.answer(self._prompt_ids)
            method = self._scorer.score_stated if self._options.method == "stated" else self._scorer.score
            confidence = await method(self._request, self.answer)
            if self._options.fields:
                confidence.fields = await score_fields(self._scorer, self._request, self.answer)
            for task in self._scoring:
                if not self.cut:
                    await task
            metrics.SCORING_SECONDS.labels(self._scorer.model.name).observe(time.perf_counter() - start)
        if self.cut:
            self.close()
            self.answer = self._transcript.answer(self._prompt_ids, self.cut)
            last = self._segments[-1]
            confidence = self._scorer.confidence(
                last.score, "truncated" if last.calibrated else "out_of_scope"
            )
            confidence.stopped = True
        elif self._options.segments != "none" and (length := sum(map(len, self._transcript.texts))):
            await self._append(length, confidence)
        if self._fit:
            revised = revised_scores([segment.score for segment in self._segments], self._fit.real_alpha)
            for segment, score in zip(self._segments, revised, strict=True):
                segment.revised_score = score
        confidence.segments = self._segments
        return confidence

    def close(self) -> None:
        for task in self._scoring:
            task.cancel()

    async def _add_segment(self, position: Position, earlier: list[asyncio.Task[None]]) -> None:
        async with self._in_flight:
            confidence = await self._score_prefix(self._transcript.answer(self._prompt_ids, position))
        for task in earlier:
            await task
        if self.cut:
            return
        await self._append(position.end, confidence)
        collapsed = confidence.score is not None and confidence.score < (self._options.stop_below or 0)
        if collapsed and (self._report is None or self._transcript.finish_reason is None):
            self.cut = position

    async def _score_prefix(self, prefix: Generation | None) -> Confidence:
        strategy, lookahead = self._options.segments, self._options.lookahead
        assert strategy != "none"
        confidence = await self._scorer.score_prefix(self._request, prefix, strategy)
        if lookahead and self._fit and prefix and confidence.score is not None:
            explorer = Explorer(self._scorer, self._request, strategy, lookahead, self._fit, self._usage)
            confidence.score = await explorer.integrated(prefix, confidence.score)
        return confidence

    async def _append(self, end: int, confidence: Confidence) -> None:
        segment = Segment(
            index=len(self._segments),
            start=self._segments[-1].end if self._segments else 0,
            end=end,
            score=confidence.score,
            calibrated=confidence.calibrated,
        )
        self._segments.append(segment)
        if self._report:
            await self._report(segment)
