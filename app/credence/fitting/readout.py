"""From hidden states and labels to a read-out that needs only 128 logprobs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from sklearn.linear_model import LogisticRegression

from credence.engines.base import MAX_ROWS_PER_READ, Json
from credence.fitting.metrics import auroc
from credence.fitting.network import train_network
from credence.fitting.probe import FOLDS, binned_targets, fit_probe
from credence.fitting.rows import LOGIT_NOISE, choose_rows
from credence.scoring.readout import Calibrator, Readout, readout_inputs

# Scaled down beside the token statistics, the state's many units are shrunk harder by one penalty.
_STATE_SCALE = 0.1
# Binned targets are smooth but know only what the probe knows. An even mix with the labels beat either.
_BINNED_SHARE = 0.5


@dataclass(frozen=True)
class Examples:
    states: np.ndarray
    statistics: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    def select(self, chosen: np.ndarray) -> Self:
        return type(self)(
            self.states[chosen], self.statistics[chosen], self.labels[chosen], self.groups[chosen]
        )

    def inputs(self, embedding: np.ndarray, rows: list[int]) -> np.ndarray:
        """What the server would compute from a read of each state."""
        return readout_inputs(self.states @ embedding[rows].T, self.statistics)


def fit_readout(examples: Examples, embedding: np.ndarray, candidates: np.ndarray) -> tuple[Readout, Json]:
    """An uncalibrated read-out, and what cross-validation found on the way."""
    state_scale = _spread(examples.states) / _STATE_SCALE
    features = np.hstack([examples.states / state_scale, examples.statistics / _spread(examples.statistics)])
    probe = fit_probe(features - features.mean(axis=0), examples.labels, examples.groups)
    direction = probe.weights[: len(state_scale)] / state_scale
    chosen = choose_rows(
        embedding[candidates], np.cov(examples.states.T), direction[:, None], MAX_ROWS_PER_READ
    )
    rows = candidates[chosen].tolist()

    inputs = examples.inputs(embedding, rows).astype(np.float64)
    centre = inputs.mean(axis=0)
    basis = _basis(embedding[rows] * state_scale, _spread(examples.statistics))
    noise = readout_inputs(
        LOGIT_NOISE * np.eye(len(rows)), np.zeros((len(rows), examples.statistics.shape[1]))
    )
    binned = binned_targets(probe.held_out_scores, examples.labels)
    targets = _BINNED_SHARE * binned + (1 - _BINNED_SHARE) * examples.labels
    # The probe's penalty, as a weight on the mean loss. Smoother targets need less of it.
    penalty = (1 - 0.7 * _BINNED_SHARE) / (2 * probe.inverse_penalty * len(inputs))
    trained = train_network((inputs - centre) @ basis, targets, noise @ basis, penalty)

    # The change of basis is folded into the weights, so that serving has no step but the network.
    weights = np.round(trained.first_layer @ basis.T, 5)
    biases = np.round(trained.biases - weights @ centre, 5)
    readout = Readout(
        rows=rows,
        calibrator=Calibrator(),
        bias=biases[0],
        weights=weights[0].tolist(),
        hidden_biases=biases[1:].tolist(),
        hidden_outputs=np.round(trained.hidden_outputs, 5).tolist(),
        hidden_weights=weights[1:].tolist(),
    )
    return readout, {
        "folds": FOLDS,
        "inverse_penalty": probe.inverse_penalty,
        "probe_auroc": round(auroc(examples.labels, probe.held_out_scores), 4),
    }


def fit_calibrator(logits: np.ndarray, labels: np.ndarray) -> Calibrator:
    """Platt (1999). Logits that rank backwards give a constant score, the accuracy."""
    model = LogisticRegression(C=100).fit(logits[:, None], labels)
    if model.coef_.item() <= 0:
        return Calibrator(slope=0, intercept=np.log(labels.mean() / (1 - labels.mean())))
    return Calibrator(slope=model.coef_.item(), intercept=model.intercept_.item())


def _spread(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.std(axis=0) + 1e-3)


def _basis(scaled_rows: np.ndarray, statistics_spread: np.ndarray) -> np.ndarray:
    """A change of inputs after which a ridge penalty means what it meant for the probe."""
    differences = (scaled_rows[1:] - scaled_rows[0]).astype(np.float64)
    variances, axes = np.linalg.eigh(differences @ differences.T)
    return np.asarray(block_diag(axes / np.sqrt(variances), np.diag(1 / statistics_spread)))
