"""The figures that `fit` and `eval` report for a set of scored answers."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from credence.engines.base import Json
from credence.evaluation.metrics import auroc, bootstrap_interval, brier, brier_skill, ece


def score_metrics(
    labels: np.ndarray, scores: np.ndarray, baselines: dict[str, np.ndarray], groups: np.ndarray
) -> Json:
    """A figure that does not exist, such as AUROC where every answer is wrong, is None."""
    baselines = {name: platt_scaled(labels, values) for name, values in baselines.items()}
    best = baselines[max(baselines, key=lambda name: auroc(labels, baselines[name]))]

    def gain(rows: np.ndarray) -> float:
        return auroc(labels[rows], scores[rows]) - auroc(labels[rows], best[rows])

    return {
        "accuracy": rounded(labels.mean()),
        "mean_score": rounded(scores.mean()),
        **measure(labels, scores, groups),
        "gain": rounded(gain(np.arange(len(labels)))),
        "gain_interval": [rounded(end) for end in bootstrap_interval(gain, groups)],
        "baselines": {name: measure(labels, values, groups) for name, values in baselines.items()},
    }


def platt_scaled(labels: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """A baseline as a probability. It is fitted on the answers that it is measured on, which favours it."""
    if 0 <= signal.min() <= signal.max() <= 1:
        signal = np.log(np.maximum(signal, 1e-300)) - np.log(np.maximum(1 - signal, 1e-15))
    if not (0 < labels.sum() < len(labels) and signal.std()):
        return np.full(len(labels), labels.mean())
    column = ((signal - signal.mean()) / signal.std())[:, None]
    return np.asarray(LogisticRegression().fit(column, labels).predict_proba(column)[:, 1])


def measure(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Json:
    interval = bootstrap_interval(lambda rows: auroc(labels[rows], scores[rows]), groups)
    return {
        "answers": len(labels),
        "auroc": rounded(auroc(labels, scores)),
        "auroc_interval": [rounded(end) for end in interval],
        "ece": rounded(ece(labels, scores)),
        "brier": rounded(brier(labels, scores)),
        "brier_skill": rounded(brier_skill(labels, scores)),
    }


def shown(value: float | None, interval: Sequence[float | None] = ()) -> str:
    if value is None:
        return "n/a"
    return f"{value:.3f}" + (f" ({shown(interval[0])} to {shown(interval[1])})" if interval else "")


def rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
