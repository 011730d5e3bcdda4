"""From the scores of a long answer's sentences to the chance that none is wrong."""

from collections.abc import Sequence

import numpy as np

from credence.adapter.readout import Finite, Logistic

_LEAST_SURPRISAL = 1e-3


class LongFit(Finite):
    """Each takes the features of that name below."""

    whole: Logistic
    prefix: Logistic | None = None  # that the answer will end with no wrong sentence
    vote: Logistic | None = None


def under_prior(score: float, fitted: float, prior: float) -> float:
    """A head cannot know who wrote a text. Bayes' rule moves its odds from the fit's writers to another."""
    right, wrong = score * prior / fitted, (1 - score) * (1 - prior) / (1 - fitted)
    return round(min(max(right / (right + wrong), 0.001), 0.999), 4)


def sentence_features(scores: Sequence[float]) -> np.ndarray:
    """Errors come together, so the product of the scores is too low, and the fit learns by how much."""
    surprisals = -np.log(scores) if len(scores) else np.zeros(1)
    joint, weakest = (np.maximum(s, _LEAST_SURPRISAL) for s in (surprisals.sum(), surprisals.max()))
    return np.array([np.log(joint), np.log(weakest), np.log1p(len(scores)), not len(scores)])


def vote_features(own: float, others: Sequence[float]) -> np.ndarray:
    """Choosing the best of several scores inflates it, and the others tell how hard the request is."""
    scores = np.array([own, *others])
    logits = np.log(scores / (1 - scores))
    return np.array([logits[0], logits[1:].mean()])
