"""From measurements to one self-contained page."""

from collections.abc import Iterable

import numpy as np
from jinja2 import Environment, PackageLoader

from credence.engines.base import Json
from credence.evaluation.answers import Measurement
from credence.evaluation.client import EvalRow
from credence.evaluation.intervals import shown
from credence.evaluation.metrics import auroc
from credence.evaluation.report import charts
from credence.evaluation.summary import costly_columns, logprob_signals
from credence.evaluation.tables import remarks, signal_rows, title_of
from credence.hashing import digest
from credence.policies.error_bound import CONFIDENCE_LEVEL, error_bounds

_THRESHOLDS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MISTAKES = 10


def report_page(subject: Json, measurements: list[Measurement]) -> str:
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    return templates.get_template("page.html").render(
        subject, sections=map(_section, measurements), shown=shown
    )


def threshold_rows(trials: list[EvalRow]) -> list[Json]:
    """What `abstain_below` would do. It also withholds every answer that is not calibrated."""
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
            rows.append(share | {"error": np.mean(wrong), "bound": max(float(bound), np.mean(wrong))})
    return rows


def _section(measurement: Measurement) -> Json:
    trials, result = measurement.trials, measurement.result
    labels, scores = np.array([trial.right for trial in trials]), np.array([trial.score for trial in trials])
    free = logprob_signals(trials)
    best = max(free, key=lambda name: auroc(labels, free[name]))
    signals = {"Credence": scores, best: free[best]}
    signals |= {
        name: np.array([s.value for s in column])
        for name, column in costly_columns(measurement.costly).items()
    }
    mistakes = sorted((trial for trial in trials if not trial.right), key=lambda trial: -trial.score)
    return {
        "title": title_of(result),
        "result": result,
        "remarks": remarks(result),
        "signals": signal_rows(result),
        "reliability": charts.reliability(labels, scores),
        "roc": charts.roc(labels, signals),
        "risk": charts.risk(labels, signals),
        "escalation": charts.escalation(result["escalation"]["curves"]) if "escalation" in result else None,
        "thresholds": threshold_rows(trials),
        "mistakes": mistakes[:_MISTAKES],
    }
