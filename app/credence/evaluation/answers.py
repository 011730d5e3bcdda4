"""Measuring the scores of one set's answers, at each temperature."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from credence.answers.embedder import Embedder
from credence.answers.question import Question
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.evaluation.claims import summarise_claims
from credence.evaluation.client import EvalClient, EvalRequests, EvalRow, answer_row
from credence.evaluation.costly_baselines import CONSISTENCY, Signal, costly_signals
from credence.evaluation.escalation import is_larger_right, summarise_escalation
from credence.evaluation.pairs import measure_pairs
from credence.evaluation.rival import compare_adapters, rival_score
from credence.evaluation.segment_rows import SegmentRow, segment_row
from credence.evaluation.segment_summary import summarise_segments
from credence.evaluation.summary import summarise
from credence.long_runs import map_with_progress

logger = logging.getLogger(__name__)

_SUSPECT_ACCURACY, _EXAMPLES = 0.03, 5


@dataclass(frozen=True)
class Measurement:
    result: Json
    trials: list[EvalRow]
    costly: list[dict[str, Signal]]  # for each trial, where they were asked for


@dataclass(frozen=True)
class _Case:
    trial: EvalRow
    steps: list[SegmentRow | None]
    costly: dict[str, Signal]
    rival_score: float | None
    is_larger_right: bool | None


async def measure_answers(
    client: EvalClient, plan: EvalRequests, questions: list[Question], label: str
) -> list[Measurement]:
    """One a temperature, and one for all of them together where there are several."""
    embedder = Embedder()
    if served := {question.served.temperature for question in questions if question.served}:
        plan = replace(plan, temperatures=sorted(served))

    def temperatures_of(question: Question) -> Sequence[float]:
        return [question.served.temperature] if question.served else plan.temperatures

    async def ask(question: Question, temperature: float) -> _Case | None:
        # In turn, so that the later requests find the first one's answer in the engine's cache.
        if not (trial := await answer_row(client, plan, question, temperature)):
            return None
        steps = [await segment_row(client, plan, question, temperature, s) for s in plan.strategies]
        samples = plan.baseline_samples
        costly = await costly_signals(client, trial, samples, embedder) if samples else {}
        rival = await rival_score(client.rival, trial) if client.rival else None
        return _Case(
            trial, steps, costly, rival, await is_larger_right(client, trial) if plan.escalates else None
        )

    _log_size(plan, [q for q in questions for _ in temperatures_of(q)], label)
    asked = await map_with_progress(
        lambda question: gather_or_cancel(ask(question, t) for t in temperatures_of(question)),
        questions,
        plan.concurrency,
        label,
    )
    measurements = []
    for temperatures in [[t] for t in plan.temperatures] + [list(plan.temperatures)] * (
        len(plan.temperatures) > 1
    ):
        cases = [c for some in asked for c in some if c and c.trial.request["temperature"] in temperatures]
        claims = summarise_claims([(c.trial.question, c.trial.answer, c.trial.claims) for c in cases])
        unchecked, cases = (
            sum(not c.trial.is_checked for c in cases),
            [c for c in cases if c.trial.is_checked],
        )
        trials, costly = [case.trial for case in cases], [case.costly for case in cases]
        result: Json = {
            "data": label,
            "temperatures": temperatures,
            "segments": _segments(plan, cases, label),
        }
        count = sum(t in temperatures for question in questions for t in temperatures_of(question))
        result |= summarise(trials, count - unchecked, costly) | {"comparison": {}}
        result |= {"claims": claims, "unchecked": unchecked}
        if client.rival:
            result["against"] = compare_adapters(client.rival, trials, [case.rival_score for case in cases])
        if plan.escalates:
            larger = np.array([case.is_larger_right for case in cases])
            result["escalation"] = summarise_escalation(trials, larger, plan.wanted_accuracy)
        if plan.baseline_samples and len(temperatures) == 1 and trials[0].question.reply is None:
            consistency = [signals[CONSISTENCY].value for signals in costly]
            result["comparison"] = await measure_pairs(client, trials, consistency, plan.concurrency)
        measurements.append(Measurement(result, trials, costly))
    _warn_if_hardly_any_is_right(measurements[-1].trials, label)
    return measurements


def _log_size(plan: EvalRequests, cases: list[Question], label: str) -> None:
    logged = sum(question.reply is not None for question in cases)
    logger.info(
        "%s: generating %d answers of up to %d tokens and %d samples for baselines, and reading %d replies",
        *(label, len(cases) - logged, plan.max_tokens, len(cases) * plan.baseline_samples, logged),
    )


def _warn_if_hardly_any_is_right(rows: list[EvalRow], label: str) -> None:
    """A file that was misread looks just so."""
    if (right := sum(row.right for row in rows)) <= _SUSPECT_ACCURACY * len(rows):
        wrong = [row for row in rows if not row.right][:_EXAMPLES]
        logger.warning(
            "Only %d of %d answers to %s are right. If these replies look right, the file was "
            "misread: see `credence inspect`.%s",
            right,
            len(rows),
            label,
            "".join(
                f"\n  reply {str(r.answer.reply)[:150]!r}, accepted {str(r.question.answers)[:150]}"
                for r in wrong
            ),
        )


def _segments(plan: EvalRequests, cases: list[_Case], label: str) -> list[Json]:
    segments = []
    for index, strategy in enumerate(plan.strategies):
        if steps := [step for case in cases if (step := case.steps[index])]:
            segments.append({"strategy": strategy} | summarise_segments(steps))
        else:
            logger.warning("No answer to %s has more than one segment by %s", label, strategy)
    return segments
