"""The confidence that raw logprobs give, which a score has to beat."""

from collections.abc import Callable, Sequence

import numpy as np

from credence.scoring.generation import Generation

_SIGNALS: dict[str, Callable[[np.ndarray], np.floating]] = {
    "lowest token": np.min,
    "mean token": np.mean,  # geometric
    "sequence": np.sum,
}


def logprob_baselines(logprobs: Sequence[Sequence[float]]) -> dict[str, np.ndarray]:
    """Each signal, as a probability for each answer. No answer is empty."""
    arrays = [np.asarray(answer) for answer in logprobs]
    return {name: np.exp([signal(answer) for answer in arrays]) for name, signal in _SIGNALS.items()}


def answer_baselines(answers: Sequence[Generation]) -> dict[str, np.ndarray]:
    """Engines report the end-of-turn token's logprob too. Either reading may make the better baseline."""
    with_end = logprob_baselines([[*a.logprobs, *[a.end_logprob] * (not a.truncated)] for a in answers])
    plain = logprob_baselines([answer.logprobs for answer in answers])
    return plain | {f"{name} + end": values for name, values in with_end.items()}
