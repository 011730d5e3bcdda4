"""From rollouts to an adapter: grade, split, fit, calibrate and measure."""

import logging

import numpy as np

from credence.engines.base import Engine, Json, ServedModel
from credence.errors import CredenceError
from credence.fitting.baselines import logprob_baselines
from credence.fitting.figures import figures
from credence.fitting.grading import is_right
from credence.fitting.output_embedding import OutputEmbedding
from credence.fitting.readout import Examples, fit_calibrator, fit_readout
from credence.fitting.recipe import Ask
from credence.fitting.rollouts import Rollout
from credence.fitting.splits import split_by_group
from credence.fitting.states import StateSource
from credence.scoring.adapter import Adapter, DataSummary
from credence.scoring.canaries import record_canaries, tokenizer_hash
from credence.scoring.scope import Scope
from credence.scoring.statistics import answer_statistics

logger = logging.getLogger(__name__)

FEWEST_QUESTIONS = 200
# Of right answers and of wrong ones, in the part that fits and in the part that calibrates.
_FEWEST_OF_EACH = 10
# How far past the longest fitted prompt or answer a score still counts as calibrated.
_LENGTH_MARGIN = 2


def require_enough_questions(asks: list[Ask]) -> None:
    count = len({ask.question.group for ask in asks})
    if count < FEWEST_QUESTIONS:
        raise CredenceError(
            f"Fitting needs {FEWEST_QUESTIONS} distinct questions or passages, and does better with "
            f"thousands. There are {count}."
        )


def graded_examples(rollouts: list[Rollout]) -> Examples:
    return Examples(
        np.array([rollout.state for rollout in rollouts]),
        np.array([answer_statistics(r.ask.messages, r.answer) for r in rollouts], dtype=np.float32),
        np.array([is_right(rollout.ask.question, rollout.answer.text) for rollout in rollouts]),
        np.array([rollout.ask.question.group for rollout in rollouts]),
        np.array([rollout.ask.source.name for rollout in rollouts]),
    )


async def assemble_adapter(
    name: str,
    engine: Engine,
    model: ServedModel,
    embedding: OutputEmbedding,
    states: StateSource,
    rollouts: list[Rollout],
) -> Adapter:
    require_enough_questions([rollout.ask for rollout in rollouts])  # some may have been left out
    logger.info("Fitting on %d answers", len(rollouts))
    examples = graded_examples(rollouts)
    split = split_by_group(examples.groups)
    for part in (split.readout, split.calibration):
        _require_both_kinds(examples.labels, part)
    readout, findings = fit_readout(examples.select(split.readout), embedding.rows, states.candidates)
    logits = readout.logits(examples.inputs(embedding.rows, readout.rows))
    readout.calibrator = fit_calibrator(logits[split.calibration], examples.labels[split.calibration])
    scores = readout.calibrator(logits)

    def held_out(indices: np.ndarray) -> Json:
        baselines = logprob_baselines([rollouts[index].answer.logprobs for index in indices])
        return figures(examples.labels[indices], scores[indices], baselines, examples.groups[indices])

    by_source = {str(s): np.flatnonzero(examples.sources == s) for s in dict.fromkeys(examples.sources)}
    held_out_parts = {
        source: np.intersect1d(indices, split.held_out) for source, indices in by_source.items()
    }
    sizes = {f"{part}_answers": len(indices) for part, indices in vars(split).items()}
    return Adapter(
        name=name,
        base_model=model.name,
        revision=embedding.revision,
        tokenizer_hash=await tokenizer_hash(engine, model.name),
        scope=Scope(
            max_temperature=max(rollout.temperature for rollout in rollouts),
            max_prompt_tokens=_LENGTH_MARGIN * max(len(r.answer.prompt_ids) for r in rollouts),
            max_answer_tokens=_LENGTH_MARGIN * max(len(r.answer.token_ids) for r in rollouts),
        ),
        data=[_summary([rollouts[i] for i in rows], examples.labels[rows]) for rows in by_source.values()],
        fitting={"states": states.name} | sizes | findings,
        held_out={
            "all": held_out(split.held_out),
            "sources": {source: held_out(part) for source, part in held_out_parts.items() if len(part)},
        },
        canaries=await record_canaries(engine, model.name, readout.rows),
        readouts={"answer": readout},
    )


def _require_both_kinds(labels: np.ndarray, part: np.ndarray) -> None:
    right = int(labels[part].sum())
    if min(right, len(part) - right) < _FEWEST_OF_EACH:
        raise CredenceError(
            f"{labels.sum()} of {len(labels)} answers are right, which leaves too few of one kind to "
            "calibrate on. Check the accepted answers, or add easier or harder questions."
        )


def _summary(rollouts: list[Rollout], labels: np.ndarray) -> DataSummary:
    source = rollouts[0].ask.source
    return DataSummary(
        source=source.name,
        credit=source.credit,
        questions=len({rollout.ask.question.identity for rollout in rollouts}),
        answers=len(rollouts),
        accuracy=round(float(labels.mean()), 4),
    )
