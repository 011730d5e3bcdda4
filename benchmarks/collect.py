"""Fills a recipe's run file from several processes, each with an embedded engine of its own.

Usage: python benchmarks/collect.py RECIPE DATA_DIR RUN_FILE PROCESSES [LAYER]

On a CPU that is faster than one engine with as many threads.
`credence fit --run-file` then finds its answers already there.
"""

import asyncio
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import torch

from credence.data.collector import Collector
from credence.data.run_store import RunStore
from credence.engines.selection import open_embedded
from credence.training.output_embedding import load_output_embedding
from credence.training.plan import plan_requests, with_votes
from credence.training.recipe import load_recipe
from credence.training.rollouts import RolloutCollector
from credence.training.states import TappedStates
from credence.training.thinking import force_answers, thought_end_of

CONCURRENCY, REQUESTS_A_TASK = 64, 128


def planned(recipe_file, data_dir):
    recipe = load_recipe(Path(recipe_file))
    recipe.for_model(recipe.model)
    return recipe.model, with_votes(plan_requests(recipe, Path(data_dir)), recipe.votes)


@cache
def loaded(model):
    return open_embedded(model).thing, load_output_embedding(model)


async def collector_of(model, store, layer):
    engine, embedding = loaded(model)
    states = TappedStates(engine, model, await engine.open_tap(model, layer), embedding)
    return RolloutCollector(Collector(engine, (await engine.models())[0], store, states.tap), states)


async def _fill(model, run_file, layers, pilot, asks):
    with closing(RunStore(Path(run_file))) as store:
        collectors = [await collector_of(model, store, layer) for layer in layers]
        await collectors[0].pilot(pilot, CONCURRENCY)
        step = CONCURRENCY if layers[1:] else REQUESTS_A_TASK  # other layers are read from the engine's cache
        for start in range(0, len(asks), step):
            for collector in collectors:
                collector.surprisal_threshold = collectors[0].surprisal_threshold
                drawn = await collector.collect(asks[start : start + step], CONCURRENCY)
                await force_answers(drawn, collector, thought_end_of(drawn), CONCURRENCY)


def _work(*arguments):
    asyncio.run(_fill(*arguments))


def workers(count):
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(int(count), context, torch.set_num_threads, (1,))


def _is_slow(ask):
    return ask.source.explained or ask.source.claims


def fill(pool, model, run_file, layers, asks, pilot):
    work = partial(_work, model, run_file, layers, pilot)
    pool.submit(work, []).result()  # so that every process finds the same pilot answers
    tasks = [asks[start : start + REQUESTS_A_TASK] for start in range(0, len(asks), REQUESTS_A_TASK)]
    list(pool.map(work, sorted(tasks, key=lambda task: -sum(map(_is_slow, task)))))


def main(recipe, data_dir, run_file, processes, layer=None):
    model, asks = planned(recipe, data_dir)
    with workers(processes) as pool:
        fill(pool, model, run_file, [layer and int(layer)], asks, RolloutCollector.pilot_requests(asks))


if __name__ == "__main__":
    main(*sys.argv[1:])
