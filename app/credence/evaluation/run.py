"""`credence eval`: start a server on a private port, and measure it through its API."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console

from credence.adapter.format import load_adapter
from credence.answers.judge import open_grader
from credence.answers.question import Question
from credence.data.collector import Collector, weights_id
from credence.data.run_store import RunStore
from credence.data.selection import load_source, unseen_questions
from credence.data.source import Source
from credence.data.store_location import HOW_TO_DRAW
from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.evaluation.answers import Measurement, measure_answers
from credence.evaluation.client import EvalClient, EvalRequests, with_room_for_thoughts
from credence.evaluation.sca import measure_sca
from credence.evaluation.tables import tables_of
from credence.files import write_atomically
from credence.scoring.matching import verified_scorers
from credence.server.lifecycle import running_server
from credence.settings import JudgeSettings, ServerSettings

_REPORT_MARK = b"<title>Credence on "


@dataclass(frozen=True)
class EvalPlan:
    sources: list[Source]
    trials: EvalRequests
    judge: JudgeSettings | None
    run_file: Path
    as_json: bool
    report: Path | None
    data_dir: Path = Path()
    against: Path | None = None
    is_limit_given: bool = True  # false: a model that thinks gets more tokens


async def evaluate(settings: ServerSettings, plan: EvalPlan) -> None:
    if plan.report:
        _require_room_for(plan.report, plan.run_file)
    rival = load_adapter(plan.against) if plan.against else None
    given = [*map(load_adapter, settings.adapters), *filter(None, [rival])]
    unseen = {"served_after": max((adapter.served_until for adapter in given), default=0)}
    question_sets = [(s, _measurable(s.model_copy(update=unseen), plan.data_dir)) for s in plan.sources]
    is_gradable = plan.judge or all(q.labelled for _, some in question_sets for q in some)
    if (plan.trials.strategies or plan.trials.sca_samples) and not is_gradable:
        raise CredenceError("--segments and --sca generate new answers, which need accepted ones or a judge.")
    results: list[Json] = []
    measurements: list[Measurement] = []
    async with open_client(settings, plan.run_file, plan.judge) as client:
        scorer = client.scorer
        if rival:
            [other] = (await verified_scorers(scorer.engine, scorer.model.name, [rival])).values()
            client = replace(client, rival=other)
        seen = {
            mark for adapter in (scorer.adapter, rival) if adapter for mark in adapter.seen_questions.split()
        }
        if plan.trials.strategies and not scorer.segment_fit:
            raise CredenceError("--segments needs an adapter that was fitted on answers of several segments.")
        if not plan.is_limit_given and any(q.reply is None for _, some in question_sets for q in some):
            plan = replace(plan, trials=await with_room_for_thoughts(plan.trials, scorer))
        for source, questions in question_sets:
            chosen = unseen_questions(questions, source, seen)
            if plan.trials.sca_samples:
                results += await measure_sca(client, plan.trials, chosen, source.name)
            else:
                measurements += await measure_answers(client, plan.trials, chosen, source.name)
    results += [measurement.result for measurement in measurements]
    subject = {"model": scorer.model.name, "adapter": scorer.adapter.id if scorer.adapter else None}
    subject["signal"] = scorer.confidence(None, None).signal
    if plan.as_json:
        print(json.dumps(subject | {"results": results}, indent=2))
    else:
        Console().print(*(table for result in results for table in tables_of(result)))
    if plan.report:
        from credence.evaluation.report.page import report_page  # matplotlib is slow to import

        rereads = any(source.supplied for source in plan.sources) or (scorer.adapter and scorer.adapter.lora)
        about = {"grader": client.grader.name, "rereads": rereads, "tapped": scorer.is_tapped("answer")}
        page = report_page(subject | about, measurements)
        write_atomically(plan.report, page)


def _measurable(source: Source, data_dir: Path) -> list[Question]:
    if not (questions := [q for q in load_source(source, data_dir) if not q.is_volunteered]):
        raise CredenceError(
            f"Volunteered grades are no fair measure, and {source.name} has no others. {HOW_TO_DRAW}"
        )
    return questions


def _require_room_for(report: Path, run_file: Path) -> None:
    """Raises unless writing `report` can replace nothing but an earlier report."""
    if report.is_dir() or not os.access(report.parent, os.W_OK):
        raise CredenceError(f"Cannot write the report to {report}.")
    is_other = report.resolve() == run_file.resolve()
    if report.exists():
        with report.open("rb") as file:
            is_other |= bool(opening := file.read(1000)) and _REPORT_MARK not in opening
    if is_other:
        raise CredenceError(f"--report would replace {report}, which is not a report. Choose another file.")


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
            scorer = server.gateway.scorer(None)
            engine_name = " ".join(settings.engine.urls) or settings.engine.kind
            weights = [engine_name, await weights_id(scorer.engine, scorer.model.name, store)]
            collector, larger = (
                Collector(scorer.engine, scorer.model, store, weights=weights),
                settings.escalation,
            )
            yield EvalClient(
                client, scorer, collector, grader, larger=[larger.model or "", *larger.urls] if larger else ()
            )
