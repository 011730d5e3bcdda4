"""Logistic regression with one expert for each source of questions, blended by a gate.

What marks a wrong sum differs from what marks a wrong name, and so does the share of wrong answers.
One linear probe for all sources is calibrated on their mix but on none of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

# An expert's weights are a shared vector plus this much of its own, so small sources lean on the others.
_OWN_SHARE = 0.5
# Biases are all but free. The rest keeps one finite for a source whose answers are all wrong.
_BIAS_PENALTY_SHARE = 0.01
_TYPICAL_CURVATURE = 0.15  # p(1 - p)
_COVARIANCE_ROWS = 10_000

Axes = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray  # [feature, expert]
    biases: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ self.weights.astype(features.dtype) + self.biases)


def fit_gate(features: np.ndarray, sources: np.ndarray) -> Linear:
    """Logits of the source that each answer came from."""
    count = len(np.unique(sources))
    weights, biases = np.zeros((features.shape[1], count)), np.zeros(count)
    if count > 1:
        model = LogisticRegression(max_iter=2000, tol=1e-3).fit(features, sources)
        # For two classes scikit-learn gives only the second's logit.
        weights[:, -len(model.coef_) :] = model.coef_.T
        biases[-len(model.coef_) :] = model.intercept_
    return Linear(weights, biases)


def principal_axes(features: np.ndarray) -> Axes:
    """Variances and axes. They only speed the fit up, so those of similar features serve."""
    sample = features[:: max(len(features) // _COVARIANCE_ROWS, 1)]
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    return np.append(np.maximum(variances, 0), 1), block_diag(axes, np.ones(1, axes.dtype))  # and the bias


def fit_experts(
    features: np.ndarray, shares: np.ndarray, targets: np.ndarray, penalty: float, principal: Axes
) -> Linear:
    """Minimise the summed cross-entropy against soft `targets`, plus a ridge `penalty`.

    `shares` is the gate's output, [answer, expert]. The loss is convex, since the gate is fixed.
    """
    count = shares.shape[1]
    mixing = np.vstack([np.ones(count), _OWN_SHARE * np.eye(count)])

    # The loss's curvature spans six orders of magnitude. In these coordinates it is nearly even, and
    # L-BFGS needs tens of steps in place of hundreds.
    variances, axes = principal
    exposure = _TYPICAL_CURVATURE * np.square(shares @ mixing.T).sum(axis=0)
    scales = (np.outer(variances, exposure) + penalty) ** -0.5

    def unpack(coordinates: np.ndarray) -> tuple[np.ndarray, Linear]:
        parameters = axes @ (coordinates.reshape(scales.shape) * scales).astype(axes.dtype)
        mixed = parameters @ mixing
        return parameters, Linear(mixed[:-1], mixed[-1])

    def loss(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        parameters, experts = unpack(coordinates)
        logits = (experts(features) * shares).sum(axis=1)
        errors = (expit(logits) - targets)[:, None] * shares
        gradient = np.vstack([(errors.astype(features.dtype).T @ features).T, errors.sum(axis=0)]) @ mixing.T
        shrunk = parameters.copy()
        shrunk[-1] *= _BIAS_PENALTY_SHARE
        value = ((1 - targets) * logits - log_expit(logits)).sum() + penalty * (shrunk * parameters).sum() / 2
        return float(value), (axes.T @ (gradient + penalty * shrunk).astype(axes.dtype) * scales).ravel()

    return unpack(_minimum(loss, scales.size))[1]


def _minimum(loss: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int) -> np.ndarray:
    """Only the loss gets threads. SciPy has a BLAS of its own, whose idle ones would spin against NumPy's."""
    blas = ThreadpoolController().select(user_api="blas")
    threads = max((pool["num_threads"] for pool in blas.info()), default=1)

    def threaded(point: np.ndarray) -> tuple[float, np.ndarray]:
        with blas.limit(limits=threads):
            return loss(point)

    with blas.limit(limits=1):
        found = minimize(threaded, np.zeros(size), jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
    return np.asarray(found.x)
