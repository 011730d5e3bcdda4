"""What is fitted and measured on the scores of one signal's heads."""

from collections import defaultdict

import numpy as np

from credence.adapter.feature_names import Purpose
from credence.answers.embedder import Embedder
from credence.engines.base import Json
from credence.evaluation.baselines import answer_baselines
from credence.evaluation.intervals import measure, score_metrics
from credence.training.dataset import Dataset
from credence.training.heads import Fitted, calibrate
from credence.training.sample_sets import Graded, sample_sets_of
from credence.training.segments import even_segments, fit_segments
from credence.training.votes import fit_sca, fit_votes, gather_evidence, measure_sca, measure_votes

_NO_ANSWER = 0.001, False  # the score and the grade of a reply that the answer's head never sees


async def calibration_of(fitted: dict[Purpose, Fitted], dataset: Dataset, embedder: Embedder) -> Json:
    """The fields of `Calibration` that these heads decide. It sets their calibrators too."""
    prefix, whole = fitted.get("prefix"), fitted.get("answer")
    for part in fitted.values() if dataset.grader else ():
        calibrate(part)
    parts: Json = {"held_out": _measured(fitted) if dataset.grader else {}}
    if prefix:
        parts["segments"] = even_segments(dataset.surprisal_threshold, prefix.head.calibrator)
    if not (whole and dataset.grader):
        return parts
    graded = zip(whole.scores.tolist(), whole.table.labels.tolist(), strict=True)
    answers: Graded = dict(zip((rollout for rollout, _ in whole.table.places), graded, strict=True))
    if whole.adapted_from:  # votes and SCA take probabilities, so their fits go on with the new ones
        return parts | {"evidence": gather_evidence(answers, [], all_unseen=True)}
    if prefix and not prefix.adapted_from:
        parts["segments"] = fit_segments(
            prefix.table,
            prefix.logits,
            prefix.head.calibrator,
            defaultdict(lambda: _NO_ANSWER, answers),
            dataset.trees,
            dataset.surprisal_threshold,
        )
    sample_sets = await sample_sets_of(answers, embedder, dataset.clusters)
    votes, sca = fit_votes(sample_sets), fit_sca(sample_sets)
    parts["held_out"] |= {"votes": measure_votes(votes, sample_sets), "sca": measure_sca(sca, sample_sets)}
    return parts | {
        "votes": votes,
        "sca": sca,
        "evidence": gather_evidence(answers, sample_sets if votes else []),
    }


def _measured(fitted: dict[Purpose, Fitted]) -> Json:
    result: Json = {}
    for purpose, part in fitted.items():
        table, rows = part.table, part.unseen
        if purpose == "answer":
            sources = table.sources[rows]
            result["all"] = _of_answers(part, rows)
            result["sources"] = {
                str(s): _of_answers(part, rows[sources == s]) for s in dict.fromkeys(sources)
            }
        else:
            result[purpose] = (
                measure(table.labels[rows], part.scores[rows], table.groups[rows]) if len(rows) else None
            )
    return result


def _of_answers(part: Fitted, rows: np.ndarray) -> Json:
    table = part.table
    baselines = answer_baselines([part.table.places[row][0].answer for row in rows])
    return score_metrics(table.labels[rows], part.scores[rows], baselines, table.groups[rows])
