"""Counting what replies hold: scores, samples and tokens."""

from collections import deque

import numpy as np

from credence import metrics
from credence.adapter.format import Adapter
from credence.engines.base import Json
from credence.scoring.scorer import Scorer
from credence.scoring.usage import Usage

CHAT_ROUTE = "/v1/chat/completions"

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
        self._drifts: dict[str, Drift] = {}

    def count_choice(self, route: str, scorer: Scorer, choice: Json, max_samples: int) -> None:
        """A finished choice, or the reply of a route that gives a confidence alone."""
        if not (confidence := choice.get("confidence")):
            return
        model = scorer.model.name
        metrics.ANSWERS.labels(model, confidence["reason"] or "calibrated").inc()
        metrics.ABSTAINED.labels(model).inc(confidence["abstained"])
        metrics.STOPPED.labels(model).inc(confidence["stopped"])
        if vote := choice.get("tts"):
            used, failed = vote["samples_used"], vote["samples_failed"]
            for kind, count in (("used", used), ("failed", failed), ("saved", max_samples - used - failed)):
                metrics.SAMPLES.labels(route, kind).inc(count)
        if confidence["calibrated"]:
            metrics.SCORES.labels(model, route).observe(confidence["score"])
            if route == CHAT_ROUTE and scorer.adapter:
                self._track_drift(model, scorer.adapter, confidence["score"])

    def count_tokens(self, model: str, usage: Usage) -> None:
        metrics.TOKENS.labels(model, "prompt").inc(usage.prompt_tokens)
        metrics.TOKENS.labels(model, "answer").inc(usage.answer_tokens)
        metrics.TOKENS.labels(model, "lookahead").inc(usage.lookahead_tokens)

    def _track_drift(self, model: str, adapter: Adapter, score: float) -> None:
        if model not in self._drifts:
            ballots = [record.ballots[0] for record in adapter.evidence.held_out if not record.is_vote]
            if not (reference := [ballot.score for ballot in ballots if not ballot.truncated]):
                return
            self._drifts[model] = Drift(reference)
        if (distance := self._drifts[model].add(score)) is not None:
            metrics.DRIFT.labels(model).set(distance)
