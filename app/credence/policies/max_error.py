"""The threshold that keeps a request's `max_error`, from the adapter's evidence on the user's questions."""

import asyncio
import math
import shlex
from dataclasses import dataclass
from statistics import mode

import numpy as np
from cachetools import LRUCache

from credence.adapter.calibration import Calibration, Record, VoteFit
from credence.adapter.format import Adapter
from credence.errors import RequestError
from credence.policies.error_bound import Promises, promises
from credence.policies.rules import Rule, early_stop_rule, replay, weighted_vote
from credence.scoring.scorer import Scorer
from credence.shipped import ADAPTERS

_known_promises: LRUCache[object, list[Promises]] = LRUCache(256)


@dataclass(frozen=True)
class Procedure:
    """How an answer comes about. An error bound holds for one procedure."""

    temperature: float
    max_samples: int = 1
    stops_early: bool = False
    threshold: float | None = None
    is_narrowed_otherwise: bool = False  # than the samples of the fit's evidence

    def rule(self, fit: VoteFit | None) -> Rule:
        return early_stop_rule(fit, self.threshold) if self.stops_early else weighted_vote

    def opens_greedily(self, fit: VoteFit | None) -> bool:
        """The greedy answer is right more often than a sample, so the fitted rule begins with it."""
        return fit is not None and self.stops_early and self.threshold is None and self.max_samples > 1


def usual_temperature(scorer: Scorer) -> float:
    """The temperature at which the adapter has the most evidence, or else the model's default."""
    measured = [record.temperature for record in scorer.calibration().evidence.held_out if record.own]
    return mode(measured or [scorer.sampling_defaults["temperature"]])


async def threshold_for_error(scorer: Scorer, max_error: float, procedure: Procedure) -> float:
    adapter, calibration = scorer.adapter, scorer.calibration()
    assert adapter
    key = (adapter.id, id(calibration), procedure)
    if (tables := _known_promises.get(key)) is None:
        tables = _known_promises[key] = await asyncio.to_thread(_promises, adapter, calibration, procedure)
    thresholds = [table.threshold_for(max_error) for table in tables]
    if None in thresholds:
        smallest = math.ceil(1000 * max(table.smallest_error for table in tables)) / 1000
        raise _unreachable(
            f"The smallest `max_error` that the adapter {adapter.id} can promise for this request "
            f"is {smallest}. An adapter that is fitted on more questions can promise less."
        )
    return max(threshold or 0.0 for threshold in thresholds)


def _promises(adapter: Adapter, calibration: Calibration, procedure: Procedure) -> list[Promises]:
    """At the procedure's temperature. A single answer between two measured ones must keep both."""
    evidence = calibration.evidence
    if not any(record.own for record in evidence.held_out):
        source = adapter.name if adapter.folder.parent == ADAPTERS else "ADAPTER_FOLDER"
        raise _unreachable(
            f"`max_error` needs evidence from your own questions, and the adapter {adapter.id} has none. "
            f"Get some with: credence fit --from {shlex.quote(source)} --data ours.csv --out our-adapter"
        )
    is_vote = procedure.max_samples > 1
    if is_vote and procedure.is_narrowed_otherwise:
        raise _unreachable(
            f"The adapter {adapter.id} has no evidence to bound the error of a vote under this `top_p`, "
            "`top_k` or `min_p`."
        )
    pilot, held_out = (
        [record for record in part if record.own and record.is_vote == is_vote]
        for part in (evidence.calibration or evidence.held_out, evidence.held_out)
    )
    measured = sorted({record.temperature for record in held_out})
    most_samples = max((len(record.samples) for record in held_out), default=0)
    below = [temperature for temperature in measured if temperature <= procedure.temperature]
    above = [temperature for temperature in measured if temperature >= procedure.temperature]
    if not below or not above or procedure.max_samples > most_samples:
        raise _unreachable(
            f"The adapter {adapter.id} has no evidence to bound the error of this request. It has some for "
            f"up to {most_samples} samples, at and between these temperatures: {measured}."
        )

    def outcomes(records: list[Record], temperature: float) -> np.ndarray:
        return _outcomes([r for r in records if r.temperature == temperature], calibration.votes, procedure)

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


def _unreachable(message: str) -> RequestError:
    return RequestError(message, param="confidence.max_error", code="max_error_unreachable")
