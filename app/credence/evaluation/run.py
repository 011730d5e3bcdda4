"""`credence eval`: start a server on a private port, and measure it through its API."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from credence.answers.judge import open_grader
from credence.data.run_store import RunStore
from credence.data.selection import chosen_from, load_source
from credence.data.source import Source
from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.evaluation.answers import Measurement, measure_answers
from credence.evaluation.client import EvalClient, EvalRequests, unseen
from credence.evaluation.sca import measure_sca
from credence.evaluation.tables import tables_of
from credence.server.lifecycle import running_server
from credence.settings import JudgeSettings, ServerSettings


@dataclass(frozen=True)
class EvalPlan:
    sources: list[Source]
    trials: EvalRequests
    judge: JudgeSettings | None
    run_file: Path
    as_json: bool
    report: Path | None


async def evaluate(settings: ServerSettings, plan: EvalPlan) -> None:
    question_sets = [(source, load_source(source, Path())) for source in plan.sources]
    if plan.report and (plan.report.is_dir() or not os.access(plan.report.parent, os.W_OK)):
        raise CredenceError(f"Cannot write the report to {plan.report}.")
    results: list[Json] = []
    measurements: list[Measurement] = []
    async with open_client(settings, plan.run_file, plan.judge) as client:
        scorer = client.scorer
        if plan.trials.strategies and not (scorer.adapter and scorer.adapter.segments):
            raise CredenceError("--segments needs an adapter that was fitted on answers of several segments.")
        for source, questions in question_sets:
            chosen = chosen_from(unseen(questions, scorer.adapter, source.name), source)
            if plan.trials.sca_samples:
                results += await measure_sca(client, plan.trials, chosen, source.name)
            else:
                measurements += await measure_answers(client, plan.trials, chosen, source.name)
    results += [measurement.result for measurement in measurements]
    subject = {"model": scorer.model.name, "adapter": scorer.adapter.id if scorer.adapter else None}
    if plan.as_json:
        print(json.dumps(subject | {"results": results}, indent=2))
    else:
        Console().print(*(table for result in results for table in tables_of(result)))
    if plan.report:
        from credence.evaluation.report.page import report_page  # matplotlib is slow to import

        rereads = any(source.supplied for source in plan.sources) or (scorer.adapter and scorer.adapter.lora)
        page = report_page(subject | {"grader": client.grader.name, "rereads": rereads}, measurements)
        plan.report.write_text(page, encoding="utf-8")


@asynccontextmanager
async def open_client(
    settings: ServerSettings, run_file: Path, judge: JudgeSettings | None = None
) -> AsyncIterator[EvalClient]:
    with closing(RunStore(run_file)) as store:
        async with (
            open_grader(judge, store) as grader,
            running_server(settings) as server,
            HttpClient(server.url, peer="The server") as client,
        ):
            engine_name = " ".join(settings.engine.urls) or settings.engine.kind
            yield EvalClient(client, server.gateway.scorer(None), engine_name, grader, store)
