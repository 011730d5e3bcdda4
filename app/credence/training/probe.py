"""A probe on the whole hidden state, and GrACE's binned targets from its held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit
from sklearn.model_selection import GroupKFold

from credence.evaluation.metrics import score_bins
from credence.training.experts import Linear, fit_experts, principal_axes

FOLDS = 5
_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0)
# Scaled up, the old logit all but escapes the penalty. The first penalty leaves nothing but that logit.
_OLD_LOGIT_SCALE = 300
_CORRECTION_PENALTIES = (10_000.0, 1000.0, 300.0, 100.0, 30.0)


@dataclass(frozen=True)
class Probe:
    experts: Linear
    penalty: float
    held_out_scores: np.ndarray  # each from a fold that did not see its question


def fit_probe(
    features: np.ndarray,
    shares: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    penalties: Sequence[float] = _PENALTIES,
) -> Probe:
    """The penalty is lowered for as long as cross-validation gains by it."""
    trials, axes = [], principal_axes(features)
    for penalty in penalties:
        logits = np.zeros(len(targets))
        for train, test in GroupKFold(FOLDS).split(features, groups=groups):
            experts = fit_experts(features[train], shares[train], targets[train], penalty, axes)
            logits[test] = (experts(features[test]) * shares[test]).sum(axis=1)
        trials.append((((1 - targets) * logits - log_expit(logits)).sum(), penalty, logits))
        if min(trials) is not trials[-1]:
            break
    _, penalty, logits = min(trials)
    return Probe(fit_experts(features, shares, targets, penalty, axes), penalty, expit(logits))


def fit_correction(
    old_logits: np.ndarray, features: np.ndarray, targets: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray, float, np.ndarray]:
    """A slope for the old logits, shrunken weights for the features, a bias, and cross-validated logits."""
    columns = np.column_stack([_OLD_LOGIT_SCALE * (old_logits - old_logits.mean()), features])
    probe = fit_probe(columns, np.ones((len(targets), 1)), targets, groups, _CORRECTION_PENALTIES)
    found = probe.experts.weights[:, 0]
    slope = float(_OLD_LOGIT_SCALE * found[0])
    held_out = logit(np.clip(probe.held_out_scores, 1e-6, 1 - 1e-6))
    return slope, found[1:], float(probe.experts.biases[0] - slope * old_logits.mean()), held_out


def binned_targets(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each answer's target is the accuracy of the answers whose scores share its bin."""
    bins = score_bins(scores)
    return np.asarray(np.bincount(bins, weights=labels)[bins] / np.bincount(bins)[bins])
