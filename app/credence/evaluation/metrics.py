"""How well scores rank and predict right answers. `labels` are booleans, `scores` floats."""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

BINS = 10


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a right answer outscores a wrong one, ties counting half. NaN without both kinds."""
    right = int(labels.sum())
    pairs = right * (len(labels) - right)
    if not pairs:
        return float("nan")
    return float((rankdata(scores)[labels].sum() - right * (right + 1) / 2) / pairs)


def score_bins(scores: np.ndarray) -> np.ndarray:
    """Equal-width bins, with a score of 1 in the last."""
    return np.asarray(np.minimum((scores * BINS).astype(int), BINS - 1))


def ece(labels: np.ndarray, scores: np.ndarray) -> float:
    """Expected calibration error (Naeini et al., 2015). It is biased upward on small sets."""
    return float(np.abs(np.bincount(score_bins(scores), weights=labels - scores)).sum() / len(labels))


def brier(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean((scores - labels) ** 2))


def brier_skill(labels: np.ndarray, scores: np.ndarray) -> float:
    """1 is perfect, and 0 is no better than always stating the accuracy."""
    constant = float(labels.var())
    return 1 - brier(labels, scores) / constant if constant else float("nan")


def bootstrap_interval(
    statistic: Callable[[np.ndarray], float], groups: np.ndarray, draws: int = 1000
) -> tuple[float, float]:
    """A 95% interval. `statistic` takes row indices, and the rows of a group are drawn together."""
    _, group_of_row = np.unique(groups, return_inverse=True)
    count = int(group_of_row.max()) + 1
    rng = np.random.default_rng(0)
    rows = np.arange(len(groups))
    values = []
    for _ in range(draws):
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        values.append(statistic(np.repeat(rows, times_drawn[group_of_row])))
    if np.isnan(values).all():
        return float("nan"), float("nan")
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)


def risk_coverage(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each threshold, the share answered and the error among those. Tied answers go together."""
    _, ranks = np.unique(-scores, return_inverse=True)
    answered = np.cumsum(np.bincount(ranks))
    return answered / len(labels), np.cumsum(np.bincount(ranks, weights=~labels)) / answered
