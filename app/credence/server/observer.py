"""Counting what replies hold: scores, samples and tokens."""

from collections import deque

import numpy as np

from credence import metrics
from credence.scoring.scorer import Scorer
from credence.scoring.usage import Usage
from credence.types import Confidence, Vote

CHAT_ROUTE, RESPONSES_ROUTE = "/v1/chat/completions", "/v1/responses"

# On fewer scores, chance alone makes a distance that looks like drift.
FEWEST_SCORES, _WINDOW = 200, 1000
_EDGES = np.arange(1, 20) / 20


class Drift:
    """How far the latest scores lie from those that the adapter gave on its own held-out questions."""

    def __init__(self, reference: list[float]) -> None:
        self._expected = (np.array(reference)[:, None] <= _EDGES).mean(axis=0)
        self._recent: deque[float] = deque()
        self._below = np.zeros(len(_EDGES))

    def add(self, score: float) -> float | None:
        self._recent.append(score)
        self._below += score <= _EDGES
        if len(self._recent) > _WINDOW:
            self._below -= self._recent.popleft() <= _EDGES
        if len(self._recent) < FEWEST_SCORES:
            return None
        return float(np.abs(self._below / len(self._recent) - self._expected).max())


class Observer:
    def __init__(self) -> None:
        self._drifts: dict[tuple[str, str | None, str], Drift] = {}

    def count_answer(
        self, route: str, scorer: Scorer, confidence: Confidence, vote: Vote | None, max_samples: int
    ) -> None:
        self.count_outcome(model := scorer.model.name, confidence)
        if vote:
            used, failed = vote.samples_used, vote.samples_failed
            for kind, count in (("used", used), ("failed", failed), ("saved", max_samples - used - failed)):
                metrics.SAMPLES.labels(route, kind).inc(count)
        if confidence.calibrated and confidence.score is not None:
            metrics.SCORES.labels(model, route).observe(confidence.score)
            is_like_evidence = confidence.basis == "answer" and not confidence.escalated
            if route in (CHAT_ROUTE, RESPONSES_ROUTE) and is_like_evidence:
                self._track_drift(scorer, confidence.signal, confidence.score)

    def count_outcome(self, model: str, confidence: Confidence) -> None:
        metrics.ANSWERS.labels(model, confidence.reason or "calibrated").inc()
        metrics.SIGNALS.labels(model, confidence.signal).inc()
        metrics.ABSTAINED.labels(model).inc(confidence.abstained)
        metrics.STOPPED.labels(model).inc(confidence.stopped)

    def count_tokens(self, model: str, usage: Usage) -> None:
        metrics.TOKENS.labels(model, "prompt").inc(usage.prompt_tokens)
        metrics.TOKENS.labels(model, "answer").inc(usage.answer_tokens)
        metrics.TOKENS.labels(model, "lookahead").inc(usage.lookahead_tokens)

    def _track_drift(self, scorer: Scorer, signal: str, score: float) -> None:
        key = scorer.model.name, scorer.adapter.id if scorer.adapter else None, signal
        if key not in self._drifts:
            ballots = [r.ballots[0] for r in scorer.calibration().evidence.held_out if not r.is_vote]
            if not (reference := [ballot.score for ballot in ballots if not ballot.truncated]):
                return
            self._drifts[key] = Drift(reference)
        if (distance := self._drifts[key].add(score)) is not None:
            metrics.DRIFT.labels(scorer.model.name).set(distance)
