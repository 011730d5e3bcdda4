"""From rollouts to an adapter: fit, calibrate and measure each part."""

import logging
from dataclasses import dataclass
from itertools import chain

import numpy as np

from credence.engines.base import Engine, Json
from credence.errors import CredenceError
from credence.fitting.asks import Ask
from credence.fitting.baselines import logprob_baselines
from credence.fitting.examples import Table
from credence.fitting.figures import figures, measure
from credence.fitting.output_embedding import OutputEmbedding
from credence.fitting.polls import take_polls
from credence.fitting.readout import fit_calibrator, fit_readout, has_both_kinds
from credence.fitting.rollouts import Rollout
from credence.fitting.segments import fit_segments
from credence.fitting.states import StateSource
from credence.fitting.votes import fit_sca, fit_votes, gather_evidence
from credence.sampling.embedder import Embedder
from credence.scoring.adapter import Adapter, DataSummary
from credence.scoring.canaries import record_canaries, tokenizer_hash
from credence.scoring.readout import Readout
from credence.scoring.scope import Scope
from credence.scoring.statistics import Purpose

logger = logging.getLogger(__name__)

FEWEST_QUESTIONS = 200
# For the read-outs of prefixes and of questions, which an adapter can do without.
_FEWEST_FITTED_QUESTIONS = 100
# How far past the longest fitted prompt or answer a score still counts as calibrated.
_LENGTH_MARGIN = 2


@dataclass(frozen=True)
class Harvest:
    """What the model gave."""

    model: str
    rollouts: list[Rollout]
    trees: list[list[Rollout]]
    surprisal_threshold: float


@dataclass(frozen=True)
class _Fitted:
    table: Table
    readout: Readout
    findings: Json
    logits: np.ndarray  # for each of the table's rows

    @property
    def scores(self) -> np.ndarray:
        return self.readout.calibrator(self.logits)


def require_enough_questions(asks: list[Ask]) -> None:
    count = len({ask.question.group for ask in asks if not ask.source.several_answers})
    if count < FEWEST_QUESTIONS:
        raise CredenceError(
            f"Fitting needs {FEWEST_QUESTIONS} distinct questions or passages, and does better with "
            f"thousands. There are {count}."
        )


async def assemble_adapter(
    name: str,
    engine: Engine,
    embedding: OutputEmbedding,
    states: StateSource,
    embedder: Embedder,
    harvest: Harvest,
) -> Adapter:
    require_enough_questions([rollout.ask for rollout in harvest.rollouts])  # some may have been left out
    rollouts = [*harvest.rollouts, *chain.from_iterable(harvest.trees)]
    fitted = _fit_readouts(rollouts, embedding.rows, states.candidates)
    whole = fitted["answer"]
    labels = whole.table.examples.labels
    answers = dict(zip(rollouts, zip(whole.scores.tolist(), labels.tolist(), strict=True), strict=True))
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
    sources = whole.table.examples.sources
    by_source = {str(source): np.flatnonzero(sources == source) for source in dict.fromkeys(sources)}
    sizes = {
        f"{part}_answers": len(whole.table.rows(part)) for part in ("readout", "calibration", "held_out")
    }
    spent = sum(len(r.answer.token_ids) - r.origin for r in rollouts if r.role == "continuation")
    return Adapter(
        name=name,
        base_model=harvest.model,
        revision=embedding.revision,
        tokenizer_hash=await tokenizer_hash(engine, harvest.model),
        scope=Scope(
            max_temperature=max(rollout.temperature for rollout in rollouts),
            max_prompt_tokens=_LENGTH_MARGIN * max(len(r.answer.prompt_ids) for r in rollouts),
            max_answer_tokens=_LENGTH_MARGIN * max(len(r.answer.token_ids) for r in rollouts),
        ),
        data=[_summary([rollouts[i] for i in rows], labels[rows]) for rows in by_source.values()],
        fitting={
            "states": states.name,
            "continued_prefixes": len(harvest.trees),
            "continuation_tokens": spent,
        }
        | sizes
        | {purpose: part.findings for purpose, part in fitted.items()},
        held_out=_held_out(fitted, by_source),
        canaries=await record_canaries(engine, harvest.model, whole.readout.rows),
        readouts={purpose: part.readout for purpose, part in fitted.items()},
        segments=segments,
        votes=votes,
        sca=fit_sca(polls),
        evidence=gather_evidence(polls, with_votes=votes is not None),
        seen_questions=" ".join(sorted({rollout.ask.question.fingerprint for rollout in rollouts})),
    )


def _fit_readouts(
    rollouts: list[Rollout], embedding: np.ndarray, candidates: np.ndarray
) -> dict[Purpose, _Fitted]:
    fitted = {}
    purposes: tuple[Purpose, ...] = ("answer", "prefix", "question")
    for purpose in purposes:
        table = Table.of(purpose, rollouts)
        examples, fitting, calibrating = table.examples, table.rows("readout"), table.rows("calibration")
        labels = examples.labels
        enough = len(set(examples.groups[fitting])) >= _FEWEST_FITTED_QUESTIONS
        if enough and has_both_kinds(labels[fitting]) and has_both_kinds(labels[calibrating]):
            logger.info("Fitting the %s read-out on %d examples", purpose, len(fitting))
            readout, findings = fit_readout(examples.select(fitting), embedding, candidates)
            logits = examples.logits(embedding, readout)
            both = np.union1d(fitting, calibrating)
            readout.calibrator = fit_calibrator(logits[both], labels[both], np.isin(both, calibrating))
            fitted[purpose] = _Fitted(table, readout, findings | {"examples": len(fitting)}, logits)
        elif purpose == "answer":
            raise CredenceError(
                f"{labels.sum()} of {len(labels)} answers are right, which leaves too few of one kind to "
                "calibrate on. Check the accepted answers, or add easier or harder questions."
            )
        else:
            logger.warning("There are too few examples for a %s read-out, so the adapter has none", purpose)
    return fitted


def _held_out(fitted: dict[Purpose, _Fitted], by_source: dict[str, np.ndarray]) -> Json:
    whole = fitted["answer"]
    examples, scores, held_out = whole.table.examples, whole.scores, whole.table.rows("held_out")

    def of_answers(rows: np.ndarray) -> Json:
        baselines = logprob_baselines([whole.table.places[row][0].answer.logprobs for row in rows])
        return figures(examples.labels[rows], scores[rows], baselines, examples.groups[rows])

    parts = {source: np.intersect1d(rows, held_out) for source, rows in by_source.items()}
    result = {
        "all": of_answers(held_out),
        "sources": {s: of_answers(rows) for s, rows in parts.items() if len(rows)},
    }
    for purpose, part in fitted.items():
        if purpose != "answer" and len(rows := part.table.rows("held_out")):
            labels, groups = part.table.examples.labels[rows], part.table.examples.groups[rows]
            result[purpose] = {"examples": len(rows)} | measure(labels, part.scores[rows], groups)
    return result


def _summary(rollouts: list[Rollout], labels: np.ndarray) -> DataSummary:
    source = rollouts[0].ask.source
    return DataSummary(
        source=source.name,
        credit=source.credit,
        questions=len({rollout.ask.question.identity for rollout in rollouts}),
        answers=len(rollouts),
        accuracy=round(float(labels.mean()), 4),
    )
