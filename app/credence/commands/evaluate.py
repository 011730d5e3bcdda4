"""`credence eval`: start a server on a private port, and measure it through its API."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from credence.api.server import running_server
from credence.engines.http_client import HttpClient
from credence.evaluation.summary import result_table, summarise
from credence.evaluation.trials import TrialPlan, run_trials
from credence.fitting.questions import load_questions, sample_questions
from credence.fitting.run_store import RunStore
from credence.settings import ServerSettings


async def evaluate(
    settings: ServerSettings,
    files: list[Path],
    limit: int | None,
    plan: TrialPlan,
    run_file: Path,
    as_json: bool,
) -> None:
    question_sets = {path: sample_questions(load_questions(path), limit) for path in files}
    results = []
    with closing(RunStore(run_file)) as store:
        async with running_server(settings) as server, HttpClient(server.url, peer="The server") as client:
            scorer = server.gateway.scorer(None)
            adapter = scorer.adapter.id if scorer.adapter else None
            identity = [settings.engine.url or settings.engine.kind, scorer.model.root, adapter]
            plan = replace(plan, model=scorer.model.name)
            for path, questions in question_sets.items():
                trials = await run_trials(client, identity, questions, plan, store, path.name)
                results += summarise(path.name, trials)
    if as_json:
        print(json.dumps({"model": plan.model, "adapter": adapter, "results": results}, indent=2))
    else:
        Console().print(*map(result_table, results))
