"""Two adapters on the same answers."""

from collections.abc import Callable

import numpy as np

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.client import EvalRow
from credence.evaluation.intervals import measure, rounded
from credence.evaluation.metrics import auroc, bootstrap_interval, brier
from credence.scoring.assessment import scored_again
from credence.scoring.scorer import Scorer


async def rival_score(rival: Scorer, row: EvalRow) -> float | None:
    return (await scored_again(rival, row.request, row.answer)).score


def compare_adapters(rival: Scorer, rows: list[EvalRow], scores: list[float | None]) -> Json:
    """The rival's figures, and by how much the served adapter does better. The intervals are paired."""
    both = [
        (r.right, r.score, s, r.question.group) for r, s in zip(rows, scores, strict=True) if s is not None
    ]
    if not (both and rival.adapter):
        raise CredenceError("The adapter of --against gave no score. Check the engine's log.")
    labels, own, theirs, groups = map(np.array, zip(*both, strict=True))
    gains: dict[str, Callable[[np.ndarray], float]] = {
        "auroc_gain": lambda some: auroc(labels[some], own[some]) - auroc(labels[some], theirs[some]),
        "brier_gain": lambda some: brier(labels[some], theirs[some]) - brier(labels[some], own[some]),
    }
    result = {"adapter": rival.adapter.id} | measure(labels, theirs, groups)
    for name, gain in gains.items():
        result[name] = rounded(gain(np.arange(len(labels))))
        result[f"{name}_interval"] = [rounded(end) for end in bootstrap_interval(gain, groups)]
    return result
