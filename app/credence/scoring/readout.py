"""The arithmetic from a read to a probability."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from credence.engines.base import MAX_ROWS_PER_READ
from credence.scoring import statistics
from credence.scoring.transcript import Answer

# No amount of held-out evidence that a fit sees can back certainty.
_LOWEST, _HIGHEST = 0.001, 0.999


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class Calibrator(_Finite):
    """Platt scaling. It is monotone, so it leaves the ranking alone."""

    slope: float = Field(1.0, ge=0)
    intercept: float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        probabilities = 0.5 + 0.5 * np.tanh((self.slope * logits + self.intercept) / 2)
        return np.asarray(np.clip(probabilities, _LOWEST, _HIGHEST))


class Readout(_Finite):
    """logit = weights·x + bias + hidden_outputs·relu(hidden_weights·x + hidden_biases).

    x is what `readout_inputs` gives. The linear part on the rows is GrACE's <CNF> embedding, stored as a
    weighted sum of existing rows. The hidden units let each kind of question weigh things its own way.
    """

    rows: list[int] = Field(min_length=2, max_length=MAX_ROWS_PER_READ)
    calibrator: Calibrator
    bias: float
    weights: list[float]
    hidden_biases: list[float]
    hidden_outputs: list[float]
    hidden_weights: list[list[float]]

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        widths = {len(self.weights), *map(len, self.hidden_weights)}
        units = {len(self.hidden_weights), len(self.hidden_biases), len(self.hidden_outputs)}
        if widths != {len(self.rows) - 1 + statistics.COUNT} or len(units) != 1:
            raise ValueError("the sizes of its rows and weights disagree")
        return self

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first_layer = np.array([self.weights, *self.hidden_weights]).T
        return first_layer, np.array([self.bias, *self.hidden_biases]), np.array(self.hidden_outputs)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Before calibration, for one row of inputs or many."""
        weights, biases, outputs = self._arrays
        units = inputs @ weights + biases
        return np.asarray(units[..., 0] + np.maximum(units[..., 1:], 0) @ outputs)

    def score(self, read: list[float], answer: Answer) -> float:
        logit = self.logits(readout_inputs(np.array(read), statistics.token_statistics(answer)))
        return round(float(self.calibrator(logit)), 4)


def readout_inputs(reads: np.ndarray, token_statistics: np.ndarray) -> np.ndarray:
    """Differences from the first row cancel the softmax's normaliser, so logits serve as well as logprobs."""
    return np.concatenate([reads[..., 1:] - reads[..., :1], token_statistics], axis=-1)
