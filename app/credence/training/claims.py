"""The tap's head for sentences, its tests on the request, and what is fitted on its scores."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, permutations
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from credence.adapter.claims import LongFit, sentence_features, vote_features
from credence.adapter.format import TapFit
from credence.adapter.readout import Logistic
from credence.adapter.tap_head import TapHead
from credence.engines.base import Json
from credence.evaluation.intervals import measure
from credence.scoring.claim_features import claim_inputs
from credence.scoring.generation import Position
from credence.scoring.heads import TapInputs
from credence.scoring.sentences import Sentence
from credence.training.dataset import Dataset
from credence.training.examples import Table
from credence.training.heads import Fitted, calibrate, fit_head
from credence.training.readout import has_both_kinds
from credence.training.rollouts import Rollout
from credence.training.scope_tests import widened_tap_scope
from credence.training.tap_heads import fit_tap_tests, tap_logits

logger = logging.getLogger(__name__)

_LONG_FAMILY = "summaries"  # of the requests that are out of the other heads' scope


@dataclass
class ClaimTable(Table):
    """A row a sentence. The grades are those of `Dataset.sentence_grades`."""

    sentence_grades: dict[Rollout, list[bool | None]] | None = None

    def tap_inputs(self, row: int) -> TapInputs:
        rollout, sentence = self.places[row]
        assert rollout.tapped
        assert isinstance(sentence, Sentence)
        states, answer = rollout.tapped()[sentence.first_token : sentence.tokens + 1], rollout.answer
        return claim_inputs(rollout.prompt, sentence, answer.token_ids, answer.logprobs, states)

    def _target(self, rollout: Rollout, position: Position) -> float:
        assert self.sentence_grades
        assert isinstance(position, Sentence)
        return float(bool(self.sentence_grades[rollout][position.index]))


class ClaimParts(NamedTuple):
    part: Fitted  # calibrated
    long: LongFit | None
    held_out: Json  # the metrics of both


class _Case(NamedTuple):
    rollout: Rollout
    features: np.ndarray


def claim_table(grades: dict[Rollout, list[bool | None]], is_graded: bool = True) -> ClaimTable:
    """Of the sentences that have a grade, or of those that lack one."""
    places: list[tuple[Rollout, Position]] = [
        (rollout, sentence)
        for rollout, some in grades.items()
        for sentence, grade in zip(rollout.sentences, some, strict=True)
        if (grade is not None) == is_graded
    ]
    return ClaimTable("claim", places, {}, sentence_grades=grades)


def fit_claims(dataset: Dataset, base: TapFit | None) -> ClaimParts | None:
    """None where the data are too few."""
    old = base.heads.get("claim") if base else None
    if not (part := fit_head(dataset, claim_table(dataset.sentence_grades), True, old)):
        return None
    head, table, rows = part.head, part.table, part.unseen
    assert isinstance(head, TapHead)
    calibrate(part)
    if old:
        head.scope_tests, head.long_test = widened_tap_scope(old, table), old.long_test
    else:
        part.findings |= _add_tests(head, dataset)
    held_out: Json = {"claim": measure(table.labels[rows], part.scores[rows], table.groups[rows])}
    kept = dict(base.long) if base and base.long else {}
    for name, cases in _cases(_scores_by_answer(part, dataset), dataset).items():
        if found := _fitted(cases, dataset, is_adapted=bool(old)):
            kept[name], held_out["long" if name == "whole" else f"long_{name}"] = found
    if "whole" not in kept:
        logger.warning("Too few long answers are wholly right, or wrong, to score such an answer as a whole")
    return ClaimParts(part, LongFit(**kept) if "whole" in kept else None, held_out)


def _add_tests(head: TapHead, dataset: Dataset) -> Json:
    """Sentences are scored in answers to plain questions too, but not in sums, code or other languages."""
    families: dict[Rollout, str] = dict.fromkeys(dataset.sentence_grades, "")
    lengths = {r: "long" for r in families if r.ask.question.reply is None or len(r.sentences) > 1}
    for rollout in dataset.of_use("answers", "sca", "supplied", "contrast", "scope"):
        question = rollout.ask.question
        is_long = rollout.ask.source.use == "scope" and question.domain == _LONG_FAMILY
        families[rollout] = (
            "" if is_long else "mathematics" if question.task == "math" else question.domain or ""
        )
        lengths[rollout] = "long" if is_long else ""
    head.scope_tests, of_scope = fit_tap_tests(families)
    head.long_test, of_length = fit_tap_tests(lengths)
    return of_scope | {"long_test": of_length}


def _scores_by_answer(part: Fitted, dataset: Dataset) -> dict[Rollout, list[float]]:
    """Sentences without a grade count too, as they will when an answer is served."""
    assert isinstance(part.head, TapHead)
    unchecked = claim_table(dataset.sentence_grades, is_graded=False)
    others = part.head.calibrator(tap_logits(part.head, unchecked, np.arange(len(unchecked.places))))
    found = dict(zip([*part.table.places, *unchecked.places], [*part.scores, *others], strict=True))
    return {r: [float(found[r, sentence]) for sentence in r.sentences] for r in dataset.sentence_grades}


def _cases(scores: dict[Rollout, list[float]], dataset: Dataset) -> dict[str, list[_Case]]:
    graded = [r for r in scores if r in dataset.targets and not r.answer.truncated]
    whole = [_Case(r, sentence_features(scores[r])) for r in graded]
    own = [r for r in graded if r.ask.question.reply is None]
    prefixes = [
        _Case(r, sentence_features(scores[r][:count])) for r in own for count in range(len(scores[r]))
    ]
    found = _fitted(whole, dataset, is_adapted=False)
    chances = {r: float(found[0](sentence_features(scores[r]))) for r in own} if found else {}
    return {"whole": whole, "prefix": prefixes, "vote": list(_pairs(chances))}


def _pairs(chances: dict[Rollout, float]) -> Iterator[_Case]:
    for _, answers in groupby(chances, lambda rollout: rollout.ask):
        for own, other in permutations(answers, 2):
            yield _Case(own, vote_features(chances[own], [chances[other]]))


def _fitted(cases: Sequence[_Case], dataset: Dataset, is_adapted: bool) -> tuple[Logistic, Json] | None:
    """A head is too sure of the answers that it learnt from, unless its scores are cross-validated."""
    features, labels = (
        np.array([c.features for c in cases]),
        np.array([dataset.targets[c.rollout] > 0 for c in cases]),
    )
    parts = np.array([case.rollout.ask.part for case in cases])
    unseen = parts == "held_out"
    fitting = ~unseen if is_adapted else parts == "calibration"
    if not (unseen.any() and has_both_kinds(labels[fitting])):
        return None
    model = LogisticRegression().fit(features[fitting], labels[fitting])
    found = Logistic(weights=model.coef_[0].round(5).tolist(), bias=round(model.intercept_.item(), 5))
    groups = np.array([case.rollout.ask.question.group for case in cases])
    return found, measure(labels[unseen], found(features[unseen]), groups[unseen])
