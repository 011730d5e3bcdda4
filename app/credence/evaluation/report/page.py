"""From measurements to one self-contained page."""

import numpy as np
from jinja2 import Environment, PackageLoader

from credence.engines.base import Json
from credence.evaluation.answers import Measurement
from credence.evaluation.claims import GradedClaim
from credence.evaluation.client import EvalRow
from credence.evaluation.intervals import shown
from credence.evaluation.metrics import auroc, risk_coverage
from credence.evaluation.report import charts
from credence.evaluation.summary import costly_columns, logprob_signals
from credence.evaluation.tables import claims_title, remarks, signal_rows, title_of
from credence.evaluation.thresholds import served_risk

_MISTAKES = 10


def report_page(subject: Json, measurements: list[Measurement]) -> str:
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    return templates.get_template("page.html").render(
        subject, sections=map(_section, measurements), shown=shown
    )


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
    risks = {name: risk_coverage(labels, values) for name, values in signals.items()}
    mistakes = sorted((trial for trial in trials if not trial.right), key=lambda trial: -trial.score)
    return {
        "title": title_of(result),
        "result": result,
        "remarks": remarks(result),
        "signals": signal_rows(result),
        "reliability": charts.reliability(labels, scores),
        "roc": charts.roc(labels, signals),
        "risk": charts.risk(risks | {"Credence": served_risk(trials)}),
        "escalation": charts.escalation(result["escalation"]["curves"]) if "escalation" in result else None,
        "thresholds": result["thresholds"],
        "mistakes": [trial for trial in mistakes if not trial.claims][:_MISTAKES],
        "claims": {
            claims_title(found): {"Credence": found} | found["baselines"] for found in result["claims"]
        },
        "worst_claims": [(trial, _pieces(trial)) for trial in _with_worst_claims(trials)],
    }


def _with_worst_claims(trials: list[EvalRow]) -> list[EvalRow]:
    """The answers whose wrong sentences scored highest."""
    highest = [max((c.score for c in t.claims if c.right is False), default=0) for t in trials]
    return [trials[index] for index in np.argsort(highest)[::-1][:_MISTAKES] if highest[index]]


def _pieces(trial: EvalRow) -> list[tuple[str, GradedClaim | None]]:
    """The answer's whole text, with the claim that each piece is."""
    pieces: list[tuple[str, GradedClaim | None]] = []
    text, end = trial.answer.text, 0
    for claim in trial.claims:
        pieces += [(text[end : claim.sentence.start], None), (claim.sentence.text, claim)]
        end = claim.sentence.end
    return [*pieces, (text[end:], None)]
