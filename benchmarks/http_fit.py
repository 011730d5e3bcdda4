"""A fit on states recovered over HTTP, against one on exact states of the same 2,000 answers.

Usage: python benchmarks/http_fit.py RECIPE.toml DATA_DIR RUN_FILE VLLM_URL

Both read-outs are tested on the recipe's other answers. The run file of `credence fit` for the same
recipe spares their generation. A third fit rounds the exact logits to bfloat16, as a GPU would.
"""

import asyncio
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from credence.answers.grading import is_right
from credence.data.collector import Collector
from credence.data.run_store import RunStore
from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from credence.engines.vllm.engine import VllmEngine
from credence.evaluation.metrics import auroc, bootstrap_interval
from credence.training.examples import Table
from credence.training.output_embedding import load_output_embedding
from credence.training.plan import plan_requests
from credence.training.readout import fit_readout
from credence.training.recipe import load_recipe
from credence.training.rollouts import RolloutCollector
from credence.training.states import RecoveredStates, TappedStates

ANSWERS = 2000


async def main(recipe_path, data_dir, run_file, url):
    recipe = load_recipe(Path(recipe_path))
    plain = [
        s for s in recipe.sources if s.use == "answers" and s.votes and not s.explained and not s.optional
    ]
    recipe.sources = [source.model_copy(update={"prefixes": False}) for source in plain]
    recipe.votes.questions = recipe.out_of_scope.requests = 0
    asks = sorted(plan_requests(recipe, Path(data_dir)), key=lambda ask: ask.question.group[::-1])
    cut = int(np.searchsorted(np.cumsum([1 + ask.source.samples for ask in asks]), ANSWERS)) + 1
    seen = {ask.question.group for ask in asks[:cut]}
    embedding = load_output_embedding(recipe.model)
    with closing(RunStore(Path(run_file))) as store, open_embedded(recipe.model) as embedded:
        async with HttpClient(url) as client:
            vllm = VllmEngine(client)
            [model] = await vllm.models()
            local, http = (
                TappedStates(embedded, recipe.model, await embedded.open_tap(recipe.model, None), embedding),
                RecoveredStates(vllm, recipe.model, embedding),
            )

            async def examples(chosen, states):
                rollouts = await RolloutCollector(Collector(vllm, model, store), states).collect(chosen, 8)
                grades = {r: is_right(r.ask.question, r.answer.text) for r in rollouts}
                table = Table.of("answer", rollouts, grades)
                return table.examples(np.arange(len(table.places)))

            exact, recovered = await examples(asks[:cut], local), await examples(asks[:cut], http)
            test = await examples([ask for ask in asks if ask.question.group not in seen], local)
    rounded = torch.tensor(embedding.logits(exact.states, http.candidates)).bfloat16().float().numpy()

    def test_logits(train, states):
        readout, _ = fit_readout(train, embedding, states.candidates)
        return test.logits(embedding, readout)

    reference = test_logits(exact, local)
    print(f"Fitted on {len(exact.labels)} answers, tested on {len(test.labels)}")
    print(f"exact states: AUROC {auroc(test.labels, reference):.4f}")
    for name, train in [("over HTTP", recovered), ("bfloat16", replace(exact, states=http.solve(rounded)))]:
        report(name, test, test_logits(train, http), reference)


def report(name, test, logits, reference):
    def change(rows):
        return auroc(test.labels[rows], logits[rows]) - auroc(test.labels[rows], reference[rows])

    low, high = bootstrap_interval(change, test.groups)
    print(f"{name}: AUROC {auroc(test.labels, logits):.4f}, a change of {low:+.4f} to {high:+.4f}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
