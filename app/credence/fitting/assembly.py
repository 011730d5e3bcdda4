"""From graded rollouts to an adapter: fit, calibrate and measure each part."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.fitting.asks import Ask
from credence.fitting.examples import Table
from credence.fitting.harvest import Harvest
from credence.fitting.polls import take_polls
from credence.fitting.readout import fit_calibrator, fit_readout, has_both_kinds
from credence.fitting.scope_tests import fit_scope_tests
from credence.fitting.segments import even_segments, fit_segments
from credence.fitting.votes import fit_sca, fit_votes, gather_evidence
from credence.measures.baselines import logprob_baselines
from credence.measures.figures import figures, measure
from credence.sampling.embedder import Embedder
from credence.scoring.adapter import Adapter
from credence.scoring.lora import Lora
from credence.scoring.readout import Readout
from credence.scoring.statistics import Purpose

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


def require_enough_questions(asks: list[Ask], fewest: int = FEWEST_QUESTIONS, use: str = "answers") -> None:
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
    name: str, harvest: Harvest, embedder: Embedder, tune: Tune | None = None
) -> Adapter:
    require_enough_questions([rollout.ask for rollout in harvest.drawn])  # some may have been left out
    fitted = {purpose: part for purpose in get_args(Purpose) if (part := _fit(harvest, purpose))}
    whole = fitted["answer"]
    parts: Json = {"lora": await tune(whole) if tune else None, "held_out": {}}
    for part in fitted.values():
        add_scope_tests(part, harvest)
    if harvest.grader:
        for part in fitted.values():
            calibrate(part)
        parts |= await _with_labels(fitted, harvest, embedder)
    elif "prefix" in fitted:
        parts["segments"] = even_segments(harvest.surprisal_threshold)
    readouts = {purpose: part.readout for purpose, part in fitted.items()}
    return await harvest.adapter(
        name, readouts, fitting={p: part.findings for p, part in fitted.items()}, **parts
    )


def add_scope_tests(part: Fitted, harvest: Harvest) -> None:
    tests, found = fit_scope_tests(part.table, part.outside, harvest.embedding, part.readout.rows)
    part.readout.scope_tests = tests
    part.findings |= found


def calibrate(part: Fitted) -> None:
    table = part.table
    calibrating = table.rows("calibration")
    both = np.union1d(table.rows("readout"), calibrating)
    part.readout.calibrator = fit_calibrator(
        part.logits[both], table.examples.labels[both], np.isin(both, calibrating)
    )


def _fit(harvest: Harvest, purpose: Purpose) -> Fitted | None:
    table = harvest.table(purpose)
    if not table.places and purpose in ("supplied", "field"):
        return None
    examples = table.examples
    # Without labels there is nothing to calibrate or measure on, so no question is spared for that.
    needed = (
        [table.rows("readout"), table.rows("calibration")]
        if harvest.grader
        else [np.arange(len(table.places))]
    )
    fitting = needed[0]
    enough = len(set(examples.groups[fitting])) >= FEWEST_FITTED_QUESTIONS
    if not (enough and all(has_both_kinds(examples.labels[rows]) for rows in needed)):
        if purpose == "answer":
            raise too_alike(examples.labels, harvest.grader is not None)
        logger.warning("There are too few examples for a %s read-out, so the adapter has none", purpose)
        return None
    logger.info("Fitting the %s read-out on %d examples", purpose, len(fitting))
    readout, findings = fit_readout(examples.select(fitting), harvest.embedding, harvest.states.candidates)
    logits = examples.logits(harvest.embedding, readout)
    return Fitted(
        table, harvest.out_of_scope(purpose), readout, logits, findings | {"examples": len(fitting)}
    )


async def _with_labels(fitted: dict[Purpose, Fitted], harvest: Harvest, embedder: Embedder) -> Json:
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
            harvest.trees,
            harvest.surprisal_threshold,
        )
    logger.info("Fitting votes")
    polls = await take_polls(answers, embedder)
    votes = fit_votes(polls)
    return {
        "held_out": measured(fitted, lambda table: table.rows("held_out")),
        "segments": segments,
        "votes": votes,
        "sca": fit_sca(polls),
        "evidence": gather_evidence(polls, with_votes=votes is not None),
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
    return figures(examples.labels[rows], part.scores[rows], baselines, examples.groups[rows])
