"""A linear probe on the whole hidden state, and GrACE's binned targets from its held-out scores."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold

from credence.fitting.metrics import score_bins

FOLDS = 5
# scikit-learn's C, strongest shrinkage first, so that each fit starts from the one before.
_INVERSE_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0)


@dataclass(frozen=True)
class Probe:
    weights: np.ndarray
    inverse_penalty: float
    held_out_scores: np.ndarray  # each from a fold that did not see its question


def fit_probe(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Probe:
    """Ridge logistic regression, with the penalty that cross-validation prefers."""
    scores = {value: np.zeros(len(labels)) for value in _INVERSE_PENALTIES}
    for train, test in GroupKFold(FOLDS).split(features, groups=groups):
        model = LogisticRegression(warm_start=True, max_iter=1000)
        train_features = features[train]
        for value in _INVERSE_PENALTIES:
            model.set_params(C=value).fit(train_features, labels[train])
            scores[value][test] = model.predict_proba(features[test])[:, 1]
    best = min(scores, key=lambda value: log_loss(labels, scores[value]))
    model.set_params(C=best).fit(features, labels)
    return Probe(model.coef_[0], best, scores[best])


def binned_targets(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each answer's target is the accuracy of the answers whose scores share its bin."""
    bins = score_bins(scores)
    return np.asarray(np.bincount(bins, weights=labels)[bins] / np.bincount(bins)[bins])
