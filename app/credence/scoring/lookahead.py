"""FineCE's backward confidence integration: later text corrects an earlier score.

C'(h) = alpha * C(h) + (1 - alpha) * the mean over branches of C'(h + 1)
"""

import asyncio
import logging
import random
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from statistics import fmean

from credence.adapter.calibration import SegmentFit
from credence.adapter.scope import temperature_of
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.scoring.generation import Generation, Transcript, going_on
from credence.scoring.options import Lookahead
from credence.scoring.positions import PositionFinder
from credence.scoring.scorer import READ_DEADLINE_SECONDS, Scorer
from credence.scoring.usage import Usage
from credence.settings import Strategy

logger = logging.getLogger(__name__)

MAX_BRANCH_TOKENS = 96


def integrate(own: float, later: Sequence[float], alpha: float) -> float:
    return round(alpha * own + (1 - alpha) * fmean(later), 4) if later else own


def revised_scores(scores: Sequence[float | None], alpha: float) -> list[float | None]:
    """Along the text that was really generated, from its end backwards. A missing score is passed over."""
    revised: list[float | None] = []
    later: list[float] = []
    for score in reversed(scores):
        if score is not None:
            later = [integrate(score, later, alpha)]
        revised.append(None if score is None else later[0])
    return revised[::-1]


@dataclass(frozen=True)
class Explorer:
    """Looks ahead from the prefixes of one request's answer."""

    scorer: Scorer
    request: Json
    strategy: Strategy
    lookahead: Lookahead
    fit: SegmentFit
    usage: Usage

    async def integrated(self, prefix: Generation, own: float, level: int = 0) -> float:
        """A branch that fails is left out, and without any the score stays `own`."""
        if level == self.lookahead.depth or self._room(prefix) < 1:
            return own
        # Greedy branches would all be the real continuation, so one is enough.
        greedy = temperature_of(self.request) == 0
        width, alpha = (1, self.fit.real_alpha) if greedy else (self.lookahead.width, self.fit.branch_alpha)
        scores = await gather_or_cancel(self._branch_score(prefix, index, level) for index in range(width))
        return integrate(own, [score for score in scores if score is not None], alpha)

    async def _branch_score(self, prefix: Generation, index: int, level: int) -> float | None:
        try:
            async with asyncio.timeout(READ_DEADLINE_SECONDS):
                step = await self._next_segment(prefix, index)
        except (CredenceError, TimeoutError) as error:
            logger.warning("A look-ahead branch failed (%s)", type(error).__name__)
            return None
        if step is None:
            return None
        branch = prefix.followed_by(step)
        if not step.truncated:
            return (await self.scorer.score(self.request, branch)).score
        score = (await self.scorer.score_prefix(self.request, branch, self.strategy)).score
        return None if score is None else await self.integrated(branch, score, level + 1)

    async def _next_segment(self, prefix: Generation, index: int) -> Generation | None:
        request = going_on(self.request)
        request["max_tokens"] = self._room(prefix)
        if (seed := self.request.get("seed")) is not None:
            request["seed"] = random.Random(f"{seed}/{len(prefix.token_ids)}/{index}").getrandbits(62)
        token_ids = prefix.all_ids
        transcript, finder = (
            Transcript(token_ids),
            PositionFinder(self.strategy, self.fit.surprisal_threshold),
        )
        async with aclosing(self.scorer.stream(request, token_ids)) as chunks:
            async for chunk in chunks:
                for delta in chunk.deltas:
                    transcript.feed(delta)
                    self.usage.lookahead_tokens += len(delta.token_ids)
                    if positions := finder.follow(transcript):
                        return transcript.generation(positions[0])
        return transcript.generation()

    def _room(self, prefix: Generation) -> int:
        room = self.scorer.room_after(self.request, len(prefix.prompt_ids), len(prefix.token_ids))
        return min(room, MAX_BRANCH_TOKENS)
