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
    features: list[str] = []
    calibrator: Calibrator
    experts: list[Expert] = Field(min_length=1)
    scope_tests: dict[str, Logistic] = {}  # on the same inputs, for each family of requests out of scope

    def takes(self, features: list[str]) -> bool:
        sizes = {len(weights) for e in self.experts for weights in (e.weights, e.gate_weights)}
        sizes |= {len(test.weights) for test in self.scope_tests.values()}
        return self.features == features and sizes == {len(self.rows) - 1 + len(features)}

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights, [input, output], and biases: the experts' outputs, then the gate's."""
        weights = [e.weights for e in self.experts] + [e.gate_weights for e in self.experts]
        biases = [e.bias for e in self.experts] + [e.gate_bias for e in self.experts]
        return np.array(weights).T, np.array(biases)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Before calibration, for one row of inputs or many."""
        weights, biases = self.arrays
        opinions, gate = np.split(inputs @ weights + biases, 2, axis=-1)
        # By hand, since importing SciPy would slow the gateway's start.
        shares = np.exp(gate - gate.max(axis=-1, keepdims=True))
        return np.asarray((opinions * shares).sum(axis=-1) / shares.sum(axis=-1))

    def corrected(self, slope: float, weights: np.ndarray, bias: float) -> "Readout":
        """Its logit is `slope` times this one's plus a linear term, since the gate's shares add up to 1."""
        experts = [
            e.model_copy(
                update={
                    "weights": np.round(slope * np.array(e.weights) + weights, 6).tolist(),
                    "bias": round(float(slope * e.bias + bias), 6),
                }
            )
            for e in self.experts
        ]
        return Readout(rows=self.rows, features=self.features, calibrator=Calibrator(), experts=experts)

    def is_unlike(self, inputs: np.ndarray) -> np.ndarray:
        weights, biases = self._tests
        return np.asarray((inputs @ weights + biases > 0).any(axis=-1))

    @cached_property
    def _tests(self) -> tuple[np.ndarray, np.ndarray]:
        tests, size = self.scope_tests.values(), len(self.experts[0].weights)
        return np.reshape([t.weights for t in tests], (-1, size)).T, np.array([t.bias for t in tests])


def readout_inputs(reads: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Differences from the first row cancel the softmax's normaliser, so logits serve as well as logprobs."""
    return np.concatenate([reads[..., 1:] - reads[..., :1], features], axis=-1)


def _probabilities(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(0.5 + 0.5 * np.tanh(logits / 2), _LOWEST, _HIGHEST))
