"""From hidden states and labels to a read-out that needs only 128 logprobs."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from credence.engines.base import MAX_ROWS_PER_READ, Json
from credence.fitting.examples import Examples
from credence.fitting.experts import Linear, fit_experts, fit_gate
from credence.fitting.metrics import auroc
from credence.fitting.probe import FOLDS, binned_targets, fit_probe
from credence.fitting.rows import choose_rows
from credence.scoring.readout import Calibrator, Expert, Readout

# Scaled down beside the statistics, the state's many units are shrunk harder by one penalty.
_STATE_SCALE = 0.1
# Binned targets are smooth but know only what the probe knows. An even mix with the labels beat either.
_BINNED_SHARE = 0.5
# Such targets are less noisy than labels, so they need only this much of the probe's penalty.
_PENALTY_SHARE = 0.3
# Of right answers and of wrong ones, for anything to be fitted on them.
_FEWEST_OF_EACH = 10


def has_both_kinds(labels: np.ndarray) -> bool:
    return min(int(labels.sum()), int((~labels.astype(bool)).sum())) >= _FEWEST_OF_EACH


def fit_readout(examples: Examples, embedding: np.ndarray, candidates: np.ndarray) -> tuple[Readout, Json]:
    """An uncalibrated read-out, and what cross-validation found on the way."""
    sources = np.unique(examples.sources)
    membership = (examples.sources[:, None] == sources).astype(float)
    state_scale, statistics_scale = _spread(examples.states) / _STATE_SCALE, _spread(examples.statistics)
    features = np.hstack([examples.states / state_scale, examples.statistics / statistics_scale])
    features -= features.mean(axis=0)
    probe = fit_probe(features, membership, examples.labels, examples.groups)

    # Rows that serve the experts' mean direction scored no worse than rows chosen for each expert.
    direction = probe.experts.weights[: len(state_scale)] @ membership.mean(axis=0) / state_scale
    chosen = choose_rows(embedding[candidates], np.cov(examples.states.T), direction, MAX_ROWS_PER_READ)
    rows = candidates[chosen].tolist()

    inputs = examples.inputs(embedding, rows).astype(np.float64)
    centre = inputs.mean(axis=0)
    basis = _basis(embedding[rows] * state_scale, statistics_scale)
    features = (inputs - centre) @ basis
    binned = binned_targets(probe.held_out_scores, examples.labels)
    targets = _BINNED_SHARE * binned + (1 - _BINNED_SHARE) * examples.labels
    # A served question names no source, so the read-out has to guess it.
    gate = fit_gate(features, examples.sources)
    opinions = fit_experts(features, softmax(gate(features), axis=1), targets, _PENALTY_SHARE * probe.penalty)

    def on_raw_inputs(layer: Linear, expert: int) -> tuple[list[float], float]:
        weights = np.round(basis @ layer.weights[:, expert], 6)
        return weights.tolist(), round(layer.biases[expert] - centre @ weights, 6)

    experts = []
    for index, source in enumerate(sources):
        (weights, bias), (gate_weights, gate_bias) = (
            on_raw_inputs(opinions, index),
            on_raw_inputs(gate, index),
        )
        experts.append(
            Expert(source=source, bias=bias, gate_bias=gate_bias, weights=weights, gate_weights=gate_weights)
        )
    probe_auroc = round(auroc(examples.labels, probe.held_out_scores), 4)
    findings = {"folds": FOLDS, "penalty": probe.penalty, "probe_auroc": probe_auroc}
    return Readout(rows=rows, calibrator=Calibrator(), experts=experts), findings


def fit_calibrator(logits: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> Calibrator:
    """Platt (1999). Logits that rank backwards give a constant score, the accuracy.

    The slope comes from the `unseen` rows alone, since a read-out is too sure of its own. The level comes
    from all: a few hundred questions are easier or harder by chance, and a mean is hardly overfitted.
    """
    slope = max(LogisticRegression(C=100).fit(logits[unseen, None], labels[unseen]).coef_.item(), 0)
    reach = 20 + slope * np.abs(logits).max()
    intercept = brentq(lambda shift: expit(slope * logits + shift).mean() - labels.mean(), -reach, reach)
    return Calibrator(slope=slope, intercept=intercept)


def _spread(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.std(axis=0) + 1e-3)


def _basis(scaled_rows: np.ndarray, statistics_spread: np.ndarray) -> np.ndarray:
    """A change of inputs after which a ridge penalty means what it meant for the probe."""
    differences = (scaled_rows[1:] - scaled_rows[0]).astype(np.float64)
    variances, axes = np.linalg.eigh(differences @ differences.T)
    return np.asarray(block_diag(axes / np.sqrt(variances), np.diag(1 / statistics_spread)))
