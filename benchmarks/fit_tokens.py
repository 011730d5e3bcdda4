"""How many tokens a recipe's fit computes, counted on a smaller fit of the same sources.

Usage: python benchmarks/fit_tokens.py RECIPE DATA_DIR RUN_FILE SMALLER_RECIPE...

Each source's tokens a request in the smaller fit's run file are multiplied by the recipe's requests. A prompt
counts once for all of its answers, and in full, although prompts that open alike share that in the cache.
"""

import asyncio
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
from collect import CONCURRENCY, collector_of, planned

from credence.data.run_store import RunStore
from credence.training.recipe import load_recipe

TOKENS_A_SECOND = 3000


async def sizes_by_source(model, asks, run_file):
    """The mean tokens of a prompt and of an answer."""
    sizes = defaultdict(list)
    with closing(RunStore(Path(run_file))) as store:
        collector = await collector_of(model, store, None)
        await collector.pilot(asks, CONCURRENCY)
        for rollout in await collector.collect(asks, CONCURRENCY):
            answer = rollout.answer
            sizes[rollout.ask.source.name].append([len(answer.prompt_ids), len(answer.token_ids) + 1])
    return {source: np.mean(some, axis=0) for source, some in sizes.items()}


def main(recipe, data_dir, run_file, *smaller):
    sizes = {}
    for each in smaller:
        sizes |= asyncio.run(sizes_by_source(*planned(each, data_dir), run_file))
    read, generated = 0, load_recipe(Path(recipe)).continuations.token_budget
    for ask in planned(recipe, data_dir)[1]:
        prompt, answer = sizes[ask.source.name]
        if ask.question.reply is None:
            read, generated = read + prompt, generated + answer * sum(r.get("n", 1) for r in ask.requests)
        else:
            read += prompt + answer
    for name, tokens in {"generated": generated, "read": read, "both": generated + read}.items():
        print(f"{name}: {tokens:,.0f} tokens, {tokens / TOKENS_A_SECOND / 60:.0f} minutes")


if __name__ == "__main__":
    main(*sys.argv[1:])
