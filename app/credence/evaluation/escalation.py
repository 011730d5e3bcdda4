"""What escalating the least sure answers to a larger model would gain."""

import numpy as np

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.client import EvalClient, EvalRow, reply_in
from credence.evaluation.intervals import rounded
from credence.evaluation.metrics import auroc
from credence.evaluation.summary import logprob_signals

OWN = "Credence"
_USUAL_SHARE_OF_GAP = 0.9
_STEP = 1e-4  # between served scores


async def is_larger_right(client: EvalClient, row: EvalRow) -> bool:
    if not (row.question.labelled or client.grader.judge):
        raise CredenceError("The larger model's answers need accepted answers to be graded, or a judge.")
    # No score reaches 1, so this always escalates.
    reply = await client.post("chat/completions", row.request | {"confidence": {"escalate_below": 1}})
    return reply is not None and await client.grader.grade(row.question, reply_in(reply))


def escalation_curve(scores: np.ndarray, own: np.ndarray, larger: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each threshold that makes a difference, with the share under it and the accuracy that results."""
    values, ranks = np.unique(scores, return_inverse=True)
    escalated = np.concatenate([[0], np.cumsum(np.bincount(ranks))])
    gained = np.concatenate([[0], np.cumsum(np.bincount(ranks, weights=larger.astype(float) - own))])
    return np.concatenate([[0], values + _STEP]), escalated / len(own), (own.sum() + gained) / len(own)


def summarise_escalation(rows: list[EvalRow], larger: np.ndarray, wanted: float | None) -> Json:
    own = np.array([row.right for row in rows])
    if wanted is None:
        wanted = float(own.mean() + _USUAL_SHARE_OF_GAP * max(larger.mean() - own.mean(), 0))
    free = logprob_signals(rows)
    best = max(free, key=lambda name: auroc(own, free[name]))
    # An answer whose score is not calibrated is escalated at any threshold.
    signals = {OWN: np.array([row.score * row.confidence["calibrated"] for row in rows]), best: free[best]}
    needed: Json = {}
    curves: Json = {}
    for name, scores in signals.items():
        thresholds, shares, accuracies = escalation_curve(scores, own, larger)
        curves[name] = {"share": shares.round(4).tolist(), "accuracy": accuracies.round(4).tolist()}
        enough = np.flatnonzero(accuracies >= wanted - 1e-9)
        needed[name] = None
        for first in enough[:1]:
            needed[name] = {"threshold": rounded(thresholds[first]), "share": rounded(shares[first])}
    accuracy = {"larger_accuracy": rounded(larger.mean()), "wanted_accuracy": rounded(wanted)}
    return accuracy | {"needed": needed, "curves": curves}
