"""Thresholds that bound the error among the answers given: Learn then Test (Angelopoulos et al., 2021)."""

from dataclasses import dataclass

import numpy as np

CONFIDENCE_LEVEL = 0.95
_THRESHOLDS = np.arange(99, -1, -1) / 100  # from strict to lax


@dataclass(frozen=True)
class Promises:
    """Thresholds from strict to lax, each with the least error that can be promised at it."""

    thresholds: np.ndarray
    errors: np.ndarray  # never falling, since testing stops at the first failure

    @property
    def smallest_error(self) -> float:
        return float(self.errors[0])

    def threshold_for(self, max_error: float) -> float | None:
        """The laxest that keeps the promise."""
        passed = self.thresholds[self.errors <= max_error]
        return float(passed[-1]) if len(passed) else None


def promises(pilot: np.ndarray, test: np.ndarray) -> Promises:
    """Each takes a row of (score, is right) for each of its own questions. A score of -1 is never given.

    The strictest thresholds have too few cases to pass, and would end the testing at once. So it starts
    where `pilot`'s scores foresee the lowest bound for a set of `test`'s size.
    """
    given = pilot[:, 0] >= _THRESHOLDS[:, None]
    scale = len(test) / max(len(pilot), 1)
    start = error_bounds(scale * given @ (1 - pilot[:, 0]), scale * given.sum(axis=1)).argmin()
    thresholds = _THRESHOLDS[start:]
    given = test[:, 0] >= thresholds[:, None]
    return Promises(
        thresholds, np.maximum.accumulate(error_bounds(given @ (1 - test[:, 1]), given.sum(axis=1)))
    )


def error_bounds(wrong: np.ndarray, given: np.ndarray, level: float = CONFIDENCE_LEVEL) -> np.ndarray:
    """Clopper and Pearson's exact upper limit of the error rate."""
    from scipy.special import betaincinv  # slow to import, and most servers never need it

    return np.where(given > wrong, betaincinv(wrong + 1, given - wrong, level), 1.0)
