"""What segment scores need beside their read-out: a calibrator for each strategy, and look-ahead's alpha."""

from collections.abc import Callable
from statistics import fmean

import numpy as np

from credence.adapter.calibration import SegmentFit
from credence.adapter.readout import Calibrator
from credence.scoring.lookahead import revised_scores
from credence.settings import STRATEGIES
from credence.training.examples import Table
from credence.training.readout import fit_calibrator, has_both_kinds
from credence.training.rollouts import Rollout
from credence.training.tree import next_paragraph

_ALPHAS = np.arange(21) / 20
_EVEN_ALPHA, _FEWEST_CASES = 0.5, 100  # with fewer cases, that is a better guess than a fit


def even_segments(surprisal_threshold: float, pooled: Calibrator) -> SegmentFit:
    """Where nothing is fitted beside the head."""
    return SegmentFit(
        calibrators=dict.fromkeys(STRATEGIES, pooled),
        surprisal_threshold=surprisal_threshold,
        real_alpha=_EVEN_ALPHA,
        branch_alpha=_EVEN_ALPHA,
    )


def fit_segments(
    prefixes: Table,
    logits: np.ndarray,
    pooled: Calibrator,
    answers: dict[Rollout, tuple[float, bool]],
    trees: list[list[Rollout]],
    surprisal_threshold: float,
) -> SegmentFit:
    """`logits` has one for each prefix, and `answers` each rollout's final score and grade."""
    calibrating, labels = prefixes.rows("calibration"), prefixes.labels
    rows = np.intersect1d(np.union1d(prefixes.rows("readout"), calibrating), prefixes.random_rows)
    calibrators = dict.fromkeys(STRATEGIES, pooled)
    for strategy in STRATEGIES:
        own = rows[[strategy in prefixes.places[row][0].prefixes[prefixes.places[row][1]] for row in rows]]
        unseen = np.isin(own, calibrating)
        if has_both_kinds(labels[own[unseen]]):
            calibrators[strategy] = fit_calibrator(logits[own], labels[own], unseen)

    paragraphs: dict[Rollout, dict[int, float]] = {}
    for (rollout, position), score in zip(prefixes.places, calibrators["paragraph"](logits), strict=True):
        if rollout.ask.part == "calibration" and "paragraph" in rollout.prefixes[position]:
            paragraphs.setdefault(rollout, {})[position.tokens] = float(score)

    def revision_errors(alpha: float) -> list[float]:
        errors = []
        for rollout, scores in paragraphs.items():
            final, right = answers[rollout]
            if rollout.role == "usual":
                errors += [
                    (score or 0) - right for score in revised_scores([*scores.values(), final], alpha)[:-1]
                ]
        return errors

    cases = []
    for branches in trees:
        if all(b.origin in paragraphs.get(b, ()) for b in branches):
            ahead = [paragraphs[b][p.tokens] if (p := next_paragraph(b)) else answers[b][0] for b in branches]
            # Each branch in turn plays the real answer, and the others look ahead for it.
            cases += [
                (paragraphs[b][b.origin], fmean(ahead[:i] + ahead[i + 1 :]), answers[b][1])
                for i, b in enumerate(branches)
            ]

    def lookahead_errors(alpha: float) -> list[float]:
        return [alpha * own + (1 - alpha) * later - right for own, later, right in cases]

    return SegmentFit(
        calibrators=calibrators,
        surprisal_threshold=surprisal_threshold,
        real_alpha=_least_squares(revision_errors),
        branch_alpha=_least_squares(lookahead_errors),
    )


def _least_squares(errors: Callable[[float], list[float]]) -> float:
    if len(errors(_EVEN_ALPHA)) < _FEWEST_CASES:
        return _EVEN_ALPHA
    return float(min(_ALPHAS, key=lambda alpha: float(np.square(errors(alpha)).sum())))
