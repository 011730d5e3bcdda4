"""Long answers with their states and the grades of their sentences, for the benchmarks of claims.

Usage: python benchmarks/claim_sets.py DATA_DIR RUN_FILE ADAPTER SET...

That fills the run file from two processes. The other benchmarks do the same more slowly where it is missing.
"""

import sys
from contextlib import asynccontextmanager, closing
from pathlib import Path

from collect import CONCURRENCY, fill, loaded, workers

from credence.adapter.format import load_adapter
from credence.answers.embedder import Embedder
from credence.answers.judge import Grader
from credence.data.run_store import RunStore
from credence.data.source import Source
from credence.training.collection import DatasetBuilder
from credence.training.plan import plan_requests
from credence.training.recipe import Continuations, Recipe, load_recipe
from credence.training.states import TappedStates

RAGTRUTH = {"data": "tasks/ragtruth.test.jsonl.gz"}
# Each set's sources, and the task that is taken from them.
SETS = {
    "questions": ([RAGTRUTH], "qa"),
    "summaries": ([RAGTRUTH], "summary"),
    "data-to-text": ([RAGTRUTH], "data2txt"),
    "factscore": ([{"data": "generated:factscore-unseen"}], None),
    "validation": ([{"data": "tasks/ragtruth.train.jsonl.gz"}], None),
}


def requests_of(name, data_dir, adapter):
    """`fit` is the set that the head comes from, and `own` the model's answers in its held-out part.

    Another name may end in `:N`, for so many prompts.
    """
    if name == "fit":
        recipe = load_recipe(Path(f"{adapter.name}-claims.toml"))
        recipe.sources = [source for source in recipe.sources if not (source.supplied or source.contrast)]
        return [ask for ask in plan_requests(recipe, Path(data_dir)) if ask.source.claims]
    if name == "own":
        asks = requests_of("fit", data_dir, adapter)
        return [ask for ask in asks if ask.part == "held_out" and ask.question.reply is None]
    name, _, count = name.partition(":")
    sources, task = SETS[name]
    recipe = Recipe(sources=[Source(**source) for source in sources], out_of_scope={"requests": 0})
    asks = [ask for ask in plan_requests(recipe, Path(data_dir)) if task in (None, ask.question.domain)]
    groups = set(sorted({ask.question.group for ask in asks})[: int(count) if count else None])
    return [ask for ask in asks if ask.question.group in groups]


@asynccontextmanager
async def datasets(data_dir, run_file, adapter):
    """A coroutine function from a set's name to its dataset."""
    model = adapter.base_model
    engine, embedding = loaded(model)
    states = TappedStates(engine, model, await engine.open_tap(model, adapter.tap.layer), embedding)
    with closing(RunStore(Path(run_file))) as store:
        [served], grader = await engine.models(), Grader(store=store)
        builder = DatasetBuilder(engine, served, embedding, states, grader, store, Embedder(), CONCURRENCY)

        async def dataset(name):
            return await builder.build(requests_of(name, data_dir, adapter), Continuations(token_budget=0))

        dataset.store = store
        yield dataset


def main(data_dir, run_file, adapter, *names):
    adapter = load_adapter(Path(adapter))
    with workers(2) as pool:
        for name in names:
            fill(
                pool,
                adapter.base_model,
                run_file,
                [adapter.tap.layer],
                requests_of(name, data_dir, adapter),
                [],
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
