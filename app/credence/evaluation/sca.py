"""Measuring SCA on questions with several right answers, such as MACE's."""

from dataclasses import dataclass

import numpy as np

from credence.answers.question import Question
from credence.answers.reply import Reply
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.client import EvalClient, EvalRequests
from credence.evaluation.intervals import rounded, score_metrics
from credence.evaluation.metrics import auroc
from credence.long_runs import map_with_progress

# A domain in which nearly every answer is wrong is easy to tell from the others, and inflates AUROC.
_LEAST_ACCURACY = 0.1


@dataclass(frozen=True)
class ScaRow:
    question: Question
    right: bool
    score: float
    mass: float
    baselines: dict[str, float]  # each between 0 and 1, and higher where surer


async def sca_row(
    client: EvalClient, plan: EvalRequests, question: Question, temperature: float
) -> ScaRow | None:
    request = plan.request(question, temperature) | {"max_samples": plan.sca_samples}
    reply = await client.post("confidence/sca", request)
    if reply is None or reply["confidence"]["score"] is None:
        return None
    given = reply["baselines"]
    baselines = {
        "consistency": given["consistency"],
        "semantic entropy": float(np.exp(-given["semantic_entropy"])),
        "perplexity": 1 / given["perplexity"],
    }
    right = await client.grader.grade(question, Reply(reply["clusters"][0]["answer"]))
    return ScaRow(question, right, reply["confidence"]["score"], reply["mass"], baselines)


async def measure_sca(
    client: EvalClient, plan: EvalRequests, questions: list[Question], label: str
) -> list[Json]:
    async def at(temperature: float) -> Json:
        trials = await map_with_progress(
            lambda question: sca_row(client, plan, question, temperature),
            questions,
            plan.concurrency,
            label,
        )
        return {"data": label, "temperatures": [temperature], "sca": summarise_sca([t for t in trials if t])}

    return [await at(temperature) for temperature in plan.temperatures]


def summarise_sca(trials: list[ScaRow]) -> dict[str, Json]:
    """Mixed, for each count of right answers, and for each domain."""
    if not trials:
        raise CredenceError(
            "No question got a score, so there is nothing to measure. Check the engine's log."
        )
    by_count: dict[int, list[ScaRow]] = {}
    by_domain: dict[str, list[ScaRow]] = {}
    for trial in trials:
        by_count.setdefault(len(trial.question.answer_sets) or 1, []).append(trial)
        if trial.question.domain:
            by_domain.setdefault(trial.question.domain, []).append(trial)
    known = [
        t for part in by_domain.values() if np.mean([t.right for t in part]) >= _LEAST_ACCURACY for t in part
    ]
    parts = {"mixed": trials, f"domains {_LEAST_ACCURACY:.0%} right or more": known}
    parts |= {f"{count} right": by_count[count] for count in sorted(by_count)}
    parts |= {f"domain {domain}": by_domain[domain] for domain in sorted(by_domain)}
    return {name: _result(part) for name, part in parts.items() if part}


def _result(trials: list[ScaRow]) -> Json:
    labels = np.array([trial.right for trial in trials])
    baselines = {name: np.array([trial.baselines[name] for trial in trials]) for name in trials[0].baselines}
    groups = np.array([trial.question.group for trial in trials])
    mass = rounded(auroc(labels, np.array([trial.mass for trial in trials])))
    return score_metrics(labels, np.array([trial.score for trial in trials]), baselines, groups) | {
        "mass_auroc": mass
    }
