"""`credence eval`: start a server on a private port, and measure it through its API."""

import json
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from rich.console import Console
from rich.table import Table

from credence.api.server import running_server
from credence.concurrency import together
from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.evaluation.sca import sca_table, sca_trial, summarise_sca
from credence.evaluation.step_summary import steps_table, summarise_steps
from credence.evaluation.step_trials import StepTrial, step_trial
from credence.evaluation.summary import result_table, summarise
from credence.evaluation.trials import Examiner, Trial, TrialPlan, answer_trial, unseen
from credence.fitting.files.loading import load_questions
from credence.fitting.files.tables import Layout
from credence.fitting.questions import Question, sample_questions
from credence.fitting.run_store import RunStore
from credence.fitting.workers import map_with_progress
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)


async def evaluate(
    settings: ServerSettings,
    files: list[str],
    layout: Layout,
    limit: int | None,
    plan: TrialPlan,
    run_file: Path,
    as_json: bool,
) -> None:
    question_sets = [(Path(source), load_questions(source, layout)) for source in files]
    results = []
    async with open_examiner(settings, run_file) as examiner:
        scorer = examiner.scorer
        if plan.strategies and not (scorer.adapter and scorer.adapter.segments):
            raise CredenceError("--segments needs an adapter that was fitted on answers of several segments.")
        measure = _measure_sca if plan.sca_samples else _measure_answers
        for path, questions in question_sets:
            chosen = sample_questions(unseen(questions, scorer.adapter, path.name), limit)
            results += [
                {"data": path.name} | result for result in await measure(examiner, plan, chosen, path.name)
            ]
    if as_json:
        adapter = scorer.adapter.id if scorer.adapter else None
        print(json.dumps({"model": scorer.model.name, "adapter": adapter, "results": results}, indent=2))
    else:
        Console().print(*(table for result in results for table in _tables(result)))


@asynccontextmanager
async def open_examiner(settings: ServerSettings, run_file: Path) -> AsyncIterator[Examiner]:
    with closing(RunStore(run_file)) as store:
        async with running_server(settings) as server, HttpClient(server.url, peer="The server") as client:
            yield Examiner(
                client,
                server.gateway.scorer(None),
                " ".join(settings.engine.urls) or settings.engine.kind,
                store,
            )


async def _measure_answers(
    examiner: Examiner, plan: TrialPlan, questions: list[Question], label: str
) -> list[Json]:
    """One result a temperature, and one for all of them together where there are several."""

    async def ask(question: Question, temperature: float) -> tuple[Trial, list[StepTrial | None]]:
        # In turn, so that the later requests find the first one's answer in the engine's cache.
        trial = await answer_trial(examiner, plan, question, temperature)
        return trial, [await step_trial(examiner, plan, question, temperature, s) for s in plan.strategies]

    async def ask_each_way(question: Question) -> list[tuple[Trial, list[StepTrial | None]]]:
        return await together(ask(question, temperature) for temperature in plan.temperatures)

    asked = await map_with_progress(ask_each_way, questions, plan.concurrency, label)
    selections = [[t] for t in plan.temperatures] + [list(plan.temperatures)] * (len(plan.temperatures) > 1)
    results = []
    for temperatures in selections:
        chosen = [pair for pairs in asked for pair in pairs if pair[0].temperature in temperatures]
        segments = []
        for index, strategy in enumerate(plan.strategies):
            if steps := [step for _, some in chosen if (step := some[index])]:
                segments.append({"strategy": strategy} | summarise_steps(steps))
            else:
                logger.warning("No answer to %s has more than one segment by %s", label, strategy)
        results.append(
            {"temperatures": temperatures} | summarise([t for t, _ in chosen]) | {"segments": segments}
        )
    return results


async def _measure_sca(
    examiner: Examiner, plan: TrialPlan, questions: list[Question], label: str
) -> list[Json]:
    async def at(temperature: float) -> Json:
        trials = await map_with_progress(
            lambda question: sca_trial(examiner, plan, question, temperature),
            questions,
            plan.concurrency,
            label,
        )
        return {"temperatures": [temperature], "sca": summarise_sca([trial for trial in trials if trial])}

    return [await at(temperature) for temperature in plan.temperatures]


def _tables(result: Json) -> Iterator[Table]:
    title = f"{result['data']} at temperature {' and '.join(f'{t:g}' for t in result['temperatures'])}"
    if "sca" in result:
        yield sca_table(title, result["sca"])
    else:
        yield result_table(title, result)
        yield from (steps_table(title, steps) for steps in result["segments"])
