"""Scoring a model's thoughts while they grow, and ending them once its answer is likely to be right."""

from collections.abc import Sequence
from dataclasses import replace

from credence.engines.base import Json
from credence.engines.deltas import Delta
from credence.scoring.confidence import Checkpoint
from credence.scoring.generation import Position, Transcript
from credence.scoring.scorer import Scorer

# A score looks at all the thoughts before it, so only spacing that grows keeps the work linear.
_FEWEST_TOKENS, _LEAST_GROWTH = 48, 1 / 16


def checkpoints_in(tokens: Sequence[str], places: range, last: int = 0) -> list[int]:
    """The counts of tokens at which thoughts are scored: at a sentence's end, well after the `last` one."""
    found = []
    for index in places:
        if index + 1 - last >= max(_FEWEST_TOKENS, last * _LEAST_GROWTH) and _ends_sentence(tokens, index):
            found.append(last := index + 1)
    return found


def _ends_sentence(tokens: Sequence[str], index: int) -> bool:
    """Line ends alone are too rare: SmolLM3 can think for 170 tokens in one line."""
    return tokens[index].endswith("\n") or (
        tokens[index].endswith((".", "?", "!")) and tokens[index + 1].startswith(" ")
    )


class ThoughtTracker:
    """Fed one choice's deltas. A checkpoint is scored when the token after it shows that thoughts go on."""

    def __init__(self, scorer: Scorer, request: Json, threshold: float | None) -> None:
        self._scorer, self._request, self._threshold = scorer, request, threshold
        self._transcript = Transcript()
        self._characters = self._last = 0
        self._is_over = False
        self.may_stop = threshold is not None
        self.checkpoints: list[Checkpoint] = []
        self.answer_after: list[int] = []  # once thoughts are ended: the ids that the model answers from

    async def feed(self, delta: Delta, prompt_ids: list[int] | None) -> Delta:
        """`delta`, or its part before where it ends the thoughts, and the tokens that close them."""
        if self._is_over:
            return delta
        transcript, earlier = self._transcript, len(self._transcript.tokens)
        transcript.prompt_ids = prompt_ids
        transcript.feed(delta)
        self._characters += len(delta.reasoning or "")
        self._is_over = bool(delta.content or delta.tool_calls or delta.finish_reason)
        if not (self._characters and (whole := self._thought_tokens(delta))):
            return delta
        for count in checkpoints_in(transcript.tokens, range(max(earlier - 1, 0), whole - 1), self._last):
            self._last = count
            prefix = transcript.generation(Position(count, 0))
            found = await self._scorer.score_thoughts(self._request, prefix)
            unsaid = len("".join(transcript.tokens[count:whole]))
            self.checkpoints.append(
                Checkpoint(
                    end=max(self._characters - unsaid, 0), score=found.score, calibrated=found.calibrated
                )
            )
            if found.calibrated and self._is_enough(found.score, count):
                return self._closed(delta, count - earlier, unsaid)
        return delta

    def _thought_tokens(self, delta: Delta) -> int:
        """How many tokens are known to be thoughts. Those of a tag come without text."""
        if not self._is_over:
            return len(self._transcript.tokens) * bool(delta.reasoning)
        whole = self._transcript.generation(Position(len(self._transcript.tokens), 0))
        return whole.thought_tokens if whole else 0

    def _is_enough(self, score: float | None, count: int) -> bool:
        if self._threshold is None or score is None or score <= self._threshold or self._is_over:
            return False
        assert self._scorer.adapter
        spent = count + len(self._scorer.adapter.thought_end)
        return self._scorer.room_after(self._request, len(self._transcript.prompt_ids or ()), spent) > 0

    def _closed(self, delta: Delta, kept: int, unsaid: int) -> Delta:
        """The closing tokens were never drawn, so they take the checkpoint's row and are certain."""
        assert self._scorer.adapter
        closing, transcript = self._scorer.adapter.thought_end, self._transcript
        self._is_over = True
        self.answer_after = [*(transcript.prompt_ids or ()), *transcript.token_ids[: self._last], *closing]
        size, said = len(delta.rows) // len(delta.token_ids), delta.reasoning or ""
        return replace(
            delta,
            reasoning=said[: max(len(said) - unsaid, 0)],
            token_ids=delta.token_ids[:kept] + closing,
            tokens=delta.tokens[:kept] + [""] * len(closing),
            logprobs=delta.logprobs[:kept] + [0.0] * len(closing),
            rows=delta.rows[: kept * size] + delta.rows[kept * size :][:size] * len(closing),
            logprob_entries=delta.logprob_entries and delta.logprob_entries[:kept],
        )
