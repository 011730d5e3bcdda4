"""What `abstain_below` would do at each threshold."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from credence.engines.base import Json
from credence.evaluation.client import EvalRow
from credence.evaluation.metrics import risk_coverage
from credence.hashing import digest
from credence.policies.error_bound import CONFIDENCE_LEVEL, error_bounds

_THRESHOLDS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def threshold_rows(trials: list[EvalRow]) -> list[Json]:
    """Any threshold above 0 also withholds every answer that is not calibrated."""
    # A limit needs independent cases, and a share of the 5% for each row that a reader could pick.
    shuffled = sorted(
        trials,
        key=lambda row: digest(f"{row.question.identity} {row.question.reply} {row.request['temperature']}"),
    )
    independent = {row.question.group: row for row in shuffled}.values()
    level, rows = 1 - (1 - CONFIDENCE_LEVEL) / len(_THRESHOLDS), []

    def errors(among: Iterable[EvalRow], threshold: float) -> list[bool]:
        return [
            not t.right
            for t in among
            if not threshold or (t.confidence["calibrated"] and t.score >= threshold)
        ]

    for threshold in _THRESHOLDS:
        if wrong := errors(trials, threshold):
            cases = errors(independent, threshold)
            bound = error_bounds(np.array(sum(cases)), np.array(len(cases)), level)
            share = {"threshold": threshold, "answered": len(wrong) / len(trials), "count": len(wrong)}
            rows.append(share | {"error": fmean(wrong), "bound": max(float(bound), fmean(wrong))})
    return rows


def served_risk(trials: list[EvalRow]) -> tuple[np.ndarray, np.ndarray]:
    """The curve through those rows: the share answered, and the error among those."""
    labels = np.array([trial.right for trial in trials])
    return risk_coverage(labels, np.array([t.score if t.confidence["calibrated"] else -1 for t in trials]))
