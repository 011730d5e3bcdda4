"""From trials to figures."""

from collections import Counter

import numpy as np

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.baselines import answer_baselines
from credence.evaluation.client import EvalRow
from credence.evaluation.costly_baselines import Signal
from credence.evaluation.intervals import measure, platt_scaled, rounded, score_metrics
from credence.evaluation.thresholds import threshold_rows


def logprob_signals(trials: list[EvalRow]) -> dict[str, np.ndarray]:
    """A reply that is no answer scores 0 by a rule, which the baselines get too."""
    is_answer = np.array([trial.confidence["reason"] != "no_answer" for trial in trials])
    return {name: values * is_answer for name, values in answer_baselines([t.answer for t in trials]).items()}


def costly_columns(costly: list[dict[str, Signal]]) -> dict[str, list[Signal]]:
    """The signals that every answer has."""
    names = [name for name in (costly[0] if costly else ()) if all(name in signals for signals in costly)]
    return {name: [signals[name] for signals in costly] for name in names}


def summarise(trials: list[EvalRow], asked: int, costly: list[dict[str, Signal]]) -> Json:
    if not trials:
        raise CredenceError("No answer got a score, so there is nothing to measure. Check the engine's log.")
    labels, groups = np.array([t.right for t in trials]), np.array([t.question.group for t in trials])
    forecasts = np.array([trial.question_score for trial in trials], dtype=float)
    of_costly = {
        name: measure(labels, platt_scaled(labels, np.array([signal.value for signal in column])), groups)
        | {
            cost: rounded(float(np.mean([getattr(s, cost) for s in column])))
            for cost in ("read_tokens", "generated_tokens")
        }
        for name, column in costly_columns(costly).items()
    }
    made_up = [
        t.score for t in trials if t.question.labelled and not (t.question.answers or t.right or t.claims)
    ]
    return score_metrics(
        labels, np.array([trial.score for trial in trials]), logprob_signals(trials), groups
    ) | {
        "question": None if np.isnan(forecasts).any() else measure(labels, forecasts, groups),
        "fields": _of_fields(trials),
        "costly_baselines": of_costly,
        "made_up": {"answers": len(made_up), "mean_score": rounded(float(np.mean(made_up)))}
        if made_up
        else None,
        "unscored": asked - len(trials),
        "uncalibrated": sum(not trial.confidence["calibrated"] for trial in trials),
        "reasons": dict(
            Counter(t.confidence["reason"] for t in trials if t.confidence["reason"]).most_common()
        ),
        "thresholds": threshold_rows(trials),
        "no_answer": sum(trial.confidence["reason"] == "no_answer" for trial in trials),
        "out_of_scope": sum(trial.confidence["reason"] == "out_of_scope" for trial in trials),
    }


def _of_fields(trials: list[EvalRow]) -> Json | None:
    rows = [(*graded, trial.question.group) for trial in trials for graded in trial.fields]
    if not rows:
        return None
    labels, scores, groups = map(np.array, zip(*rows, strict=True))
    return {"count": len(rows), "accuracy": rounded(labels.mean())} | measure(labels, scores, groups)
