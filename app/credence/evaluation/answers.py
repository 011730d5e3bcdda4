"""Measuring the scores of one set's answers, at each temperature."""

import logging
from dataclasses import dataclass

from credence.concurrency import together
from credence.engines.base import Json
from credence.evaluation.pairs import measure_pairs
from credence.evaluation.rivals import CONSISTENCY, Signal, rival_signals
from credence.evaluation.step_summary import summarise_steps
from credence.evaluation.step_trials import StepTrial, step_trial
from credence.evaluation.summary import summarise
from credence.evaluation.trials import Examiner, Trial, TrialPlan, answer_trial
from credence.long_runs import map_with_progress
from credence.questions.question import Question
from credence.sampling.embedder import Embedder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Measurement:
    result: Json
    trials: list[Trial]
    rivals: list[dict[str, Signal]]  # for each trial, where they were asked for


@dataclass(frozen=True)
class _Case:
    trial: Trial
    steps: list[StepTrial | None]
    rivals: dict[str, Signal]


async def measure_answers(
    examiner: Examiner, plan: TrialPlan, questions: list[Question], label: str
) -> list[Measurement]:
    """One a temperature, and one for all of them together where there are several."""
    embedder = Embedder()

    async def ask(question: Question, temperature: float) -> _Case | None:
        # In turn, so that the later requests find the first one's answer in the engine's cache.
        if not (trial := await answer_trial(examiner, plan, question, temperature)):
            return None
        steps = [await step_trial(examiner, plan, question, temperature, s) for s in plan.strategies]
        samples = plan.baseline_samples
        return _Case(trial, steps, await rival_signals(examiner, trial, samples, embedder) if samples else {})

    asked = await map_with_progress(
        lambda question: together(ask(question, t) for t in plan.temperatures),
        questions,
        plan.concurrency,
        label,
    )
    measurements = []
    for temperatures in [[t] for t in plan.temperatures] + [list(plan.temperatures)] * (
        len(plan.temperatures) > 1
    ):
        cases = [c for some in asked for c in some if c and c.trial.request["temperature"] in temperatures]
        trials, rivals = [case.trial for case in cases], [case.rivals for case in cases]
        result: Json = {
            "data": label,
            "temperatures": temperatures,
            "segments": _segments(plan, cases, label),
        }
        result |= summarise(trials, len(questions) * len(temperatures), rivals) | {"comparison": {}}
        if plan.baseline_samples and len(temperatures) == 1 and trials[0].question.reply is None:
            consistency = [signals[CONSISTENCY].value for signals in rivals]
            result["comparison"] = await measure_pairs(examiner, trials, consistency, plan.concurrency)
        measurements.append(Measurement(result, trials, rivals))
    return measurements


def _segments(plan: TrialPlan, cases: list[_Case], label: str) -> list[Json]:
    segments = []
    for index, strategy in enumerate(plan.strategies):
        if steps := [step for case in cases if (step := case.steps[index])]:
            segments.append({"strategy": strategy} | summarise_steps(steps))
        else:
            logger.warning("No answer to %s has more than one segment by %s", label, strategy)
    return segments
