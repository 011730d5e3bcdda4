"""From graded rollouts to an adapter: fit, calibrate and measure each part."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from credence.adapter.feature_names import Purpose
from credence.adapter.format import Adapter
from credence.adapter.lora import Lora
from credence.adapter.readout import Readout
from credence.answers.embedder import Embedder
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.baselines import logprob_baselines
from credence.evaluation.intervals import measure, score_metrics
from credence.training.dataset import Dataset
from credence.training.examples import Table
from credence.training.plan import PlannedRequest
from credence.training.readout import fit_calibrator, fit_readout, has_both_kinds
from credence.training.sample_sets import sample_sets_of
from credence.training.scope_tests import fit_scope_tests
from credence.training.segments import even_segments, fit_segments
from credence.training.votes import fit_sca, fit_votes, gather_evidence

logger = logging.getLogger(__name__)

FEWEST_QUESTIONS = 200
FEWEST_FITTED_QUESTIONS = 100  # for any one read-out


@dataclass
class Fitted:
    table: Table
    outside: Table  # requests that are out of scope
    readout: Readout
    logits: np.ndarray  # for each of the table's rows
    findings: Json = field(default_factory=dict)

    @property
    def scores(self) -> np.ndarray:
        return self.readout.calibrator(self.logits)


# Trains a LoRA, and changes the answers' read-out to the one that goes with it.
Tune = Callable[[Fitted], Awaitable[Lora]]


def require_enough_questions(
    asks: list[PlannedRequest], fewest: int = FEWEST_QUESTIONS, use: str = "answers"
) -> None:
    asks = [ask for ask in asks if ask.source.use == use]
    if (count := len({ask.question.group for ask in asks})) < fewest:
        raise CredenceError(
            f"Fitting needs {fewest} distinct questions or passages, and does better with "
            f"thousands. There are {count}. With --from, {FEWEST_FITTED_QUESTIONS} adapt another adapter."
        )
    grades = [ask.question.right for ask in asks]
    if None not in grades and not has_both_kinds(np.array(grades)):
        raise too_alike(np.array(grades))


def too_alike(labels: np.ndarray, labelled: bool = True) -> CredenceError:
    kind, remedy = (
        ("are right", "Check the answers, or add") if labelled else ("agree with most samples", "Add")
    )
    return CredenceError(
        f"{labels.sum()} of {len(labels)} answers {kind}, which leaves too few of one kind to fit on. "
        f"{remedy} easier or harder questions."
    )


async def assemble_adapter(
    name: str, dataset: Dataset, embedder: Embedder, tune: Tune | None = None
) -> Adapter:
    require_enough_questions([rollout.ask for rollout in dataset.drawn])  # some may have been left out
    fitted = {purpose: part for purpose in get_args(Purpose) if (part := _fit(dataset, purpose))}
    whole = fitted["answer"]
    parts: Json = {"lora": await tune(whole) if tune else None, "held_out": {}}
    for part in fitted.values():
        add_scope_tests(part, dataset)
    if dataset.grader:
        for part in fitted.values():
            calibrate(part)
        parts |= await _with_labels(fitted, dataset, embedder)
    elif "prefix" in fitted:
        parts["segments"] = even_segments(dataset.surprisal_threshold)
    readouts = {purpose: part.readout for purpose, part in fitted.items()}
    return await dataset.adapter(
        name, readouts, fitting={p: part.findings for p, part in fitted.items()}, **parts
    )


def add_scope_tests(part: Fitted, dataset: Dataset) -> None:
    tests, found = fit_scope_tests(part.table, part.outside, dataset.embedding, part.readout.rows)
    part.readout.scope_tests = tests
    part.findings |= found


def calibrate(part: Fitted) -> None:
    table = part.table
    calibrating = table.rows("calibration")
    both = np.union1d(table.rows("readout"), calibrating)
    part.readout.calibrator = fit_calibrator(
        part.logits[both], table.examples.labels[both], np.isin(both, calibrating)
    )


def _fit(dataset: Dataset, purpose: Purpose) -> Fitted | None:
    table = dataset.table(purpose)
    if not table.places and purpose in ("supplied", "field"):
        return None
    examples = table.examples
    # Without labels there is nothing to calibrate or measure on, so no question is spared for that.
    needed = (
        [table.rows("readout"), table.rows("calibration")]
        if dataset.grader
        else [np.arange(len(table.places))]
    )
    fitting = needed[0]
    enough = len(set(examples.groups[fitting])) >= FEWEST_FITTED_QUESTIONS
    if not (enough and all(has_both_kinds(examples.labels[rows]) for rows in needed)):
        if purpose == "answer":
            raise too_alike(examples.labels, dataset.grader is not None)
        logger.warning("There are too few examples for a %s read-out, so the adapter has none", purpose)
        return None
    logger.info("Fitting the %s read-out on %d examples", purpose, len(fitting))
    readout, findings = fit_readout(examples.select(fitting), dataset.embedding, dataset.states.candidates)
    logits = examples.logits(dataset.embedding, readout)
    return Fitted(
        table, dataset.out_of_scope(purpose), readout, logits, findings | {"examples": len(fitting)}
    )


async def _with_labels(fitted: dict[Purpose, Fitted], dataset: Dataset, embedder: Embedder) -> Json:
    whole = fitted["answer"]
    graded = zip(whole.scores.tolist(), whole.table.examples.labels.tolist(), strict=True)
    answers = dict(zip((rollout for rollout, _ in whole.table.places), graded, strict=True))
    segments = None
    if prefix := fitted.get("prefix"):
        segments = fit_segments(
            prefix.table,
            prefix.logits,
            prefix.readout.calibrator,
            answers,
            dataset.trees,
            dataset.surprisal_threshold,
        )
    logger.info("Fitting votes")
    sample_sets = await sample_sets_of(answers, embedder)
    votes = fit_votes(sample_sets)
    return {
        "held_out": measured(fitted, lambda table: table.rows("held_out")),
        "segments": segments,
        "votes": votes,
        "sca": fit_sca(sample_sets),
        "evidence": gather_evidence(sample_sets, with_votes=votes is not None),
    }


def measured(fitted: dict[Purpose, Fitted], unseen: Callable[[Table], np.ndarray]) -> Json:
    """The figures of each read-out on its `unseen` rows."""
    result: Json = {}
    for purpose, part in fitted.items():
        examples, rows = part.table.examples, unseen(part.table)
        if purpose == "answer":
            sources = examples.sources[rows]
            result["all"] = _of_answers(part, rows)
            result["sources"] = {
                str(s): _of_answers(part, rows[sources == s]) for s in dict.fromkeys(sources)
            }
        elif len(rows):
            result[purpose] = {"answers": len(rows)}
            result[purpose] |= measure(examples.labels[rows], part.scores[rows], examples.groups[rows])
    return result


def _of_answers(part: Fitted, rows: np.ndarray) -> Json:
    examples = part.table.examples
    baselines = logprob_baselines([part.table.places[row][0].answer.logprobs for row in rows])
    return score_metrics(examples.labels[rows], part.scores[rows], baselines, examples.groups[rows])
