"""The confidence that raw logprobs give, which a score has to beat."""

from collections.abc import Callable, Sequence

import numpy as np

_SIGNALS: dict[str, Callable[[np.ndarray], np.floating]] = {
    "lowest token": np.min,
    "mean token": np.mean,  # geometric
    "sequence": np.sum,
}


def logprob_baselines(logprobs: Sequence[Sequence[float]]) -> dict[str, np.ndarray]:
    """Each signal, as a probability for each answer. No answer is empty."""
    arrays = [np.asarray(answer) for answer in logprobs]
    return {name: np.exp([signal(answer) for answer in arrays]) for name, signal in _SIGNALS.items()}
