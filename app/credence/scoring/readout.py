"""The arithmetic from a read to a probability."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from credence.engines.base import MAX_ROWS_PER_READ

# No amount of held-out evidence that a fit sees can back certainty.
_LOWEST, _HIGHEST = 0.001, 0.999


class Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class Calibrator(Finite):
    """Platt scaling. It is monotone, so it leaves the ranking alone."""

    slope: float = Field(1.0, ge=0)
    intercept: float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return _probabilities(self.slope * logits + self.intercept)


class Logistic(Finite):
    weights: list[float]
    bias: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return _probabilities(features @ self.weights + self.bias)


class Expert(Finite):
    """For one source of questions. `weights` on the rows are its <CNF> embedding."""

    source: str
    bias: float
    gate_bias: float
    weights: list[float]
    gate_weights: list[float]


class Readout(Finite):
    """Each expert gives a logit that is linear in `readout_inputs`, and a softmax gate blends them."""

    rows: list[int] = Field(min_length=2, max_length=MAX_ROWS_PER_READ)
    calibrator: Calibrator
    experts: list[Expert] = Field(min_length=1)

    def takes(self, statistics: int) -> bool:
        sizes = {len(weights) for e in self.experts for weights in (e.weights, e.gate_weights)}
        return sizes == {len(self.rows) - 1 + statistics}

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        weights = [e.weights for e in self.experts] + [e.gate_weights for e in self.experts]
        biases = [e.bias for e in self.experts] + [e.gate_bias for e in self.experts]
        return np.array(weights).T, np.array(biases)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Before calibration, for one row of inputs or many."""
        weights, biases = self._arrays
        opinions, gate = np.split(inputs @ weights + biases, 2, axis=-1)
        # By hand, since importing SciPy would slow the gateway's start.
        shares = np.exp(gate - gate.max(axis=-1, keepdims=True))
        return np.asarray((opinions * shares).sum(axis=-1) / shares.sum(axis=-1))

    def score(self, read: list[float], statistics: np.ndarray, calibrator: Calibrator | None = None) -> float:
        logit = self.logits(readout_inputs(np.array(read), statistics))
        return round(float((calibrator or self.calibrator)(logit)), 4)


def readout_inputs(reads: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Differences from the first row cancel the softmax's normaliser, so logits serve as well as logprobs."""
    return np.concatenate([reads[..., 1:] - reads[..., :1], statistics], axis=-1)


def _probabilities(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(0.5 + 0.5 * np.tanh(logits / 2), _LOWEST, _HIGHEST))
