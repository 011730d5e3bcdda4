"""Withholding an answer that is too likely to be wrong."""

import asyncio
import math
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from credence.adapter.format import Adapter, Record, VoteFit
from credence.engines.base import Json
from credence.errors import RequestError
from credence.policies.error_bound import Promises, promises
from credence.policies.rules import Rule, early_stop_rule, replay, weighted_vote
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer

REFUSAL = "I am not confident enough in my answer to give it."

_known_promises: LRUCache[object, list[Promises]] = LRUCache(256)


@dataclass(frozen=True)
class Procedure:
    """How an answer comes about. An error bound holds for one procedure."""

    temperature: float
    max_samples: int = 1
    stops_early: bool = False
    threshold: float | None = None

    def rule(self, fit: VoteFit | None) -> Rule:
        return early_stop_rule(fit, self.threshold) if self.stops_early else weighted_vote

    def opens_greedily(self, fit: VoteFit | None) -> bool:
        """The greedy answer is right more often than a sample, so the fitted rule begins with it."""
        return fit is not None and self.stops_early and self.threshold is None and self.max_samples > 1


async def threshold_of(scorer: Scorer, options: ConfidenceOptions, procedure: Procedure) -> float | None:
    """The score that an answer needs to be given, or None where all are. Raises before any generation."""
    if not options.abstain_below and not options.max_error:
        return None
    if scorer.adapter is None or not scorer.adapter.labelled:
        raise RequestError(
            f"Abstaining needs calibrated scores, and {scorer.model.name} has no adapter that saw labels.",
            param="confidence",
        )
    if not options.max_error:
        return options.abstain_below
    if options.stop_below:
        raise RequestError("`max_error` has no evidence for answers under `stop_below`.", param="confidence")
    key = (scorer.adapter.id, procedure)
    if (tables := _known_promises.get(key)) is None:
        tables = _known_promises[key] = await asyncio.to_thread(_promises, scorer.adapter, procedure)
    thresholds = [table.threshold_for(options.max_error) for table in tables]
    if None in thresholds:
        smallest = math.ceil(1000 * max(table.smallest_error for table in tables)) / 1000
        raise RequestError(
            f"The smallest `max_error` that the adapter {scorer.adapter.id} can promise for this request "
            f"is {smallest}. An adapter that is fitted on more questions can promise less.",
            param="confidence.max_error",
            code="max_error_unreachable",
        )
    return max(threshold or 0.0 for threshold in (*thresholds, options.abstain_below))


def passes(confidence: Json, least: float | None) -> bool:
    return least is None or (confidence["calibrated"] and confidence["score"] >= least)


def without_answers(result: Json) -> Json:
    lists = result.keys() & {"clusters", "samples"}
    return result | {name: [item | {"answer": None} for item in result[name]] for name in lists}


def apply_abstention(choice: Json, least: float | None) -> Json:
    """The choice, or a refusal in its place. The refusal is built anew, so no field of the answer is left."""
    confidence = choice["confidence"]
    if passes(confidence, least):
        return choice
    return {
        "index": choice["index"],
        "message": {"role": "assistant", "content": None, "refusal": REFUSAL},
        "logprobs": None,
        "finish_reason": "stop",
        "confidence": confidence
        | {"abstained": True, "segments": []}
        | ({"fields": {}} if "fields" in confidence else {}),
    }


def _promises(adapter: Adapter, procedure: Procedure) -> list[Promises]:
    """At the procedure's temperature. A single answer between two measured ones must keep both."""
    is_vote = procedure.max_samples > 1
    parts = (adapter.evidence.calibration, adapter.evidence.held_out)
    pilot, held_out = ([record for record in part if record.is_vote == is_vote] for part in parts)
    measured = sorted({record.temperature for record in held_out})
    most_samples = min((len(record.samples) for record in held_out), default=0)
    below = [temperature for temperature in measured if temperature <= procedure.temperature]
    above = [temperature for temperature in measured if temperature >= procedure.temperature]
    if not below or not above or procedure.max_samples > most_samples:
        raise RequestError(
            f"The adapter {adapter.id} has no evidence to bound the error of this request. It has some for "
            f"up to {most_samples} samples, at and between these temperatures: {measured}.",
            param="confidence.max_error",
            code="max_error_unreachable",
        )

    def outcomes(records: list[Record], temperature: float) -> np.ndarray:
        return _outcomes([r for r in records if r.temperature == temperature], adapter.votes, procedure)

    return [promises(outcomes(pilot, t), outcomes(held_out, t)) for t in {below[-1], above[0]}]


def _outcomes(records: list[Record], fit: VoteFit | None, procedure: Procedure) -> np.ndarray:
    """The score that the server would have given on each question, and whether its answer was right."""
    rows = []
    for stored in records:
        record = stored if procedure.opens_greedily(fit) else stored.in_order(stored.samples)
        state, index = replay(procedure.rule(fit), record, procedure.max_samples)
        ballot = record.ballots[index]
        score = state.chances(fit)[ballot.cluster] if fit and procedure.max_samples > 1 else ballot.score
        rows.append((-1 if ballot.truncated else score, record.right[index]))
    return np.array(rows, dtype=float).reshape(-1, 2)
