"""The arithmetic from tapped rows to a probability.

logit = the pooled rows of a span + weights . logprob features + bias
"""

from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from credence.adapter.readout import Calibrator, Finite

# The states before the span and after its last token, their mean over it, and that weighted by surprisal.
Pool = Literal["before", "last", "mean", "surprising"]
SURPRISAL_FLOOR = 0.01  # so that rounding noise in a sure token's logprob counts for nothing


class Matrix(Finite):
    """An affine map of a state, as little-endian float32."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    weight: bytes = b""
    bias: list[float] = []

    @classmethod
    def of(cls, weight: np.ndarray, bias: np.ndarray) -> Self:
        return cls(weight=weight.astype("<f4").tobytes(), bias=bias.astype(float).round(6).tolist())

    def array(self, width: int) -> np.ndarray:
        return np.frombuffer(self.weight, "<f4").reshape(len(self.bias), width)


class TapHead(Finite):
    """Its rows are one for each of `pools`, then the keys of its attention pools, and then their values."""

    rows: Matrix
    pools: list[Pool]
    surprisal_slopes: list[float]  # how much each attention pool prefers surprising tokens
    features: list[str]
    weights: list[float]
    bias: float
    calibrator: Calibrator = Calibrator()
    # On the state after the prompt, a row for each family of requests out of scope. Positive flags it.
    scope_tests: Matrix = Field(default_factory=Matrix)
    # Of the head for sentences. On that state too, and positive where the request asks for a long answer.
    long_test: Matrix = Field(default_factory=Matrix, exclude_if=lambda test: not test.bias)
    canary_rows: list[list[float]] = []  # after the last token of each of the adapter's canaries

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        rows = len(self.pools) + 2 * len(self.surprisal_slopes)
        if not 0 < rows == len(self.rows.bias) or len(self.weights) != len(self.features):
            raise ValueError("the sizes of a head's rows and weights disagree")
        return self

    @property
    def width(self) -> int:
        return len(self.rows.weight) // 4 // len(self.rows.bias)

    @property
    def projection(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias that give `logit` and the tests their rows."""
        parts = (self.rows, self.scope_tests, self.long_test)
        bias = np.array([value for part in parts for value in part.bias], "<f4")
        return np.vstack([part.array(self.width) for part in parts]), bias

    def logit(self, rows: np.ndarray, surprisal: np.ndarray, features: np.ndarray) -> float:
        """Before calibration. The arguments are as `pool_weights` takes them."""
        first, count = len(self.pools), len(self.surprisal_slopes)
        pooled = (pool_weights(self.pools, surprisal) * rows[:, :first]).sum()
        if count:
            own = rows[1:] if len(surprisal) else rows
            keys = own[:, first : first + count] + np.outer(log_surprisal(surprisal), self.surprisal_slopes)
            shares = np.exp(keys - keys.max(axis=0))
            pooled += (shares / shares.sum(axis=0) * own[:, first + count : first + 2 * count]).sum()
        return float(pooled + features @ self.weights + self.bias)

    def is_unlike(self, after_prompt: np.ndarray) -> bool:
        return bool((after_prompt[len(self.rows.bias) :][: len(self.scope_tests.bias)] > 0).any())

    def asks_for_long(self, after_prompt: np.ndarray) -> bool:
        return bool(self.long_test.bias) and bool(after_prompt[-1] > 0)


def pool_weights(pools: list[Pool], surprisal: np.ndarray) -> np.ndarray:
    """[state, pool], for the state before a span and the state after each token that has a `surprisal`.

    Without any token, every pool is the one state.
    """
    weights = np.zeros((len(surprisal) + 1, len(pools)), np.float32)
    for column, pool in zip(weights.T, pools, strict=True):
        if pool == "before" or not len(surprisal):
            column[0] = 1
        elif pool == "last":
            column[-1] = 1
        else:
            column[1:] = surprisal + SURPRISAL_FLOOR if pool == "surprising" else 1
            column /= column.sum()
    return weights


def log_surprisal(surprisal: np.ndarray) -> np.ndarray:
    """For each state that attention pools see, which is the one before the span where that is empty."""
    return np.log(surprisal + SURPRISAL_FLOOR) if len(surprisal) else np.zeros(1)
