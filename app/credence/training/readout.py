"""From hidden states and labels to a read-out that needs only 128 logprobs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from credence.adapter.readout import Calibrator, Expert, Readout
from credence.engines.base import MAX_ROWS_PER_READ, Json
from credence.evaluation.intervals import rounded
from credence.evaluation.metrics import auroc
from credence.training.examples import Examples
from credence.training.experts import fit_experts, fit_gate, principal_axes
from credence.training.output_embedding import OutputEmbedding
from credence.training.probe import FOLDS, Probe, binned_targets, fit_correction, fit_probe
from credence.training.rows import choose_rows

# Scaled down beside the features, the state's many units are shrunk harder by one penalty.
_STATE_SCALE = 0.1
# Binned targets are smooth but know only what the probe knows. An even mix with the labels beats either.
_BINNED_SHARE = 0.5
# Such targets are less noisy than labels, so they need only this much of the probe's penalty.
_PENALTY_SHARE = 0.3
# Of right answers and of wrong ones, for anything to be fitted on them.
_FEWEST_OF_EACH = 10


def has_both_kinds(labels: np.ndarray) -> bool:
    return min(int(labels.sum()), int((~labels.astype(bool)).sum())) >= _FEWEST_OF_EACH


@dataclass(frozen=True)
class Standardiser:
    """A change of a read's inputs, after which a ridge penalty means what it means on the whole state."""

    centre: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, examples: Examples, embedding: OutputEmbedding, rows: list[int]) -> Self:
        scaled = embedding.rows[rows] * _spread(examples.states) / _STATE_SCALE
        differences = (scaled[1:] - scaled[0]).astype(np.float64)
        variances, axes = np.linalg.eigh(differences @ differences.T)
        basis = block_diag(axes / np.sqrt(variances), np.diag(1 / _spread(examples.features)))
        return cls(examples.inputs(embedding, rows).mean(axis=0, dtype=np.float64), basis)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray((inputs - self.centre) @ self.basis)

    def on_inputs(self, weights: np.ndarray, bias: float) -> tuple[np.ndarray, float]:
        """The same linear function, of the inputs as they come."""
        raw = np.round(self.basis @ weights, 5)
        return raw, round(float(bias - self.centre @ raw), 5)


def probe_states(examples: Examples) -> tuple[Probe, np.ndarray]:
    """A probe on the whole states and the features, and its experts' mean direction among the states."""
    membership = (examples.sources[:, None] == np.unique(examples.sources)).astype(float)
    state_scale = _spread(examples.states) / _STATE_SCALE
    features = np.hstack([examples.states, examples.features])
    features -= features.mean(axis=0)
    features /= np.concatenate([state_scale, _spread(examples.features)])
    probe = fit_probe(features, membership, examples.targets, examples.groups)
    return probe, probe.experts.weights[: len(state_scale)] @ membership.mean(axis=0) / state_scale


def fit_readout(
    examples: Examples, embedding: OutputEmbedding, candidates: np.ndarray
) -> tuple[Readout, Json]:
    """An uncalibrated read-out, and what cross-validation found on the way."""
    # Rows that serve the experts' mean direction score no worse than rows chosen for each expert.
    probe, direction = probe_states(examples)
    covariance = np.cov(examples.states.T, dtype=np.float32)
    rows = candidates[
        choose_rows(embedding.rows[candidates], covariance, direction, MAX_ROWS_PER_READ)
    ].tolist()

    scaler = Standardiser.of(examples, embedding, rows)
    features = scaler(examples.inputs(embedding, rows))
    binned = binned_targets(probe.held_out_scores, examples.targets)
    targets = _BINNED_SHARE * binned + (1 - _BINNED_SHARE) * examples.targets
    # A served question names no source, so the read-out has to guess it.
    gate = fit_gate(features, examples.sources)
    shares = softmax(gate(features), axis=1)
    opinions = fit_experts(
        features, shares, targets, _PENALTY_SHARE * probe.penalty, principal_axes(features)
    )

    experts = []
    for index, source in enumerate(np.unique(examples.sources)):
        (weights, bias), (gate_weights, gate_bias) = (
            scaler.on_inputs(layer.weights[:, index], layer.biases[index]) for layer in (opinions, gate)
        )
        experts.append(
            Expert(
                source=source,
                bias=bias,
                gate_bias=gate_bias,
                weights=weights.tolist(),
                gate_weights=gate_weights.tolist(),
            )
        )
    probe_auroc = rounded(auroc(examples.labels, probe.held_out_scores))
    findings = {"folds": FOLDS, "penalty": probe.penalty, "probe_auroc": probe_auroc}
    return Readout(rows=rows, calibrator=Calibrator(), experts=experts), findings


def adapt_readout(old: Readout, examples: Examples, embedding: OutputEmbedding) -> tuple[Readout, np.ndarray]:
    """The old logit, rescaled, plus a shrunken linear correction. Also gives cross-validated logits."""
    inputs, scaler = examples.inputs(embedding, old.rows), Standardiser.of(examples, embedding, old.rows)
    slope, found, bias, logits = fit_correction(
        old.logits(inputs), scaler(inputs), examples.targets, examples.groups
    )
    return old.corrected(slope, *scaler.on_inputs(found, bias)), logits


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
    """A feature that never varied must not be magnified when it does."""
    return np.asarray(values.std(axis=0) + 1e-2)
