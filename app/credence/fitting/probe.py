"""A probe on the whole hidden state, and GrACE's binned targets from its held-out scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold

from credence.fitting.experts import Linear, fit_experts
from credence.fitting.metrics import score_bins

FOLDS = 5
_PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0)


@dataclass(frozen=True)
class Probe:
    experts: Linear
    penalty: float
    held_out_scores: np.ndarray  # each from a fold that did not see its question


def fit_probe(features: np.ndarray, shares: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Probe:
    """The penalty is lowered for as long as cross-validation gains by it."""
    best_penalty, best_scores = (
        _PENALTIES[0],
        _held_out_scores(features, shares, labels, groups, _PENALTIES[0]),
    )
    for penalty in _PENALTIES[1:]:
        scores = _held_out_scores(features, shares, labels, groups, penalty)
        if log_loss(labels, scores) >= log_loss(labels, best_scores):
            break
        best_penalty, best_scores = penalty, scores
    return Probe(fit_experts(features, shares, labels, best_penalty), best_penalty, best_scores)


def binned_targets(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each answer's target is the accuracy of the answers whose scores share its bin."""
    bins = score_bins(scores)
    return np.asarray(np.bincount(bins, weights=labels)[bins] / np.bincount(bins)[bins])


def _held_out_scores(
    features: np.ndarray, shares: np.ndarray, labels: np.ndarray, groups: np.ndarray, penalty: float
) -> np.ndarray:
    scores = np.zeros(len(labels))
    for train, test in GroupKFold(FOLDS).split(features, groups=groups):
        experts = fit_experts(features[train], shares[train], labels[train], penalty)
        scores[test] = expit((experts(features[test]) * shares[test]).sum(axis=1))
    return scores
