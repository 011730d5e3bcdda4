"""Wall time through Credence with scores on, over the time of the same vLLM alone.

Usage: python benchmarks/scoring_cost.py QUESTIONS.jsonl VLLM_URL

CREDENCE_ADAPTER names the adapter, as for `credence serve`.
"""

import asyncio
import sys
import uuid
from collections import Counter
from pathlib import Path

import numpy as np
from harness import SERVE, SIGNALS, drive, greedy_requests, server, spread
from prometheus_client.parser import text_string_to_metric_families

from credence.answers.wording import chat
from credence.data.generated import generated_questions
from credence.engines.http_client import HttpClient

CLIENTS, ROUNDS = 32, 5  # the cost is small beside the noise of a shared machine


async def main(path, url):
    short = greedy_requests(Path(path), 2 * CLIENTS)
    length = {"temperature": 0, "max_tokens": 200, "ignore_eos": True, "stream": True}
    problems = generated_questions("word-problems", Path(), CLIENTS)
    long = [{"messages": chat(None, problem.question)} | length for problem in problems]
    workloads = {
        "one sentence": (short, ["paragraph"]),
        "200 tokens, streamed": (long, ["paragraph", "sentence"]),
    }
    async with server(*SERVE, "--engine-url", url) as (gateway, process), HttpClient(url) as engine:
        await drive(gateway, short[:CLIENTS], CLIENTS)  # warms vLLM up
        for name, (requests, strategies) in workloads.items():
            runs = {None: (engine, requests)}
            for strategy in strategies:
                runs[strategy] = gateway, [r | {"confidence": {"segments": strategy}} for r in requests]
            costs = {strategy: [] for strategy in runs}
            for _ in range(ROUNDS):
                for strategy, run in runs.items():
                    costs[strategy].append(await seconds_and_work(engine, process, *run))
                runs = dict(reversed(runs.items()))  # so that a drift of the machine favours neither
            for strategy in strategies:
                time, tokens, calls = np.divide(*(np.array(costs[s])[:, :3] for s in (strategy, None))).T
                own = np.median(np.array(costs[strategy])[:, 3] / np.array(costs[None])[:, 0])
                print(
                    f"{name}, segments {strategy}: {spread(time)} the time, {np.median(tokens):.2f}x the "
                    f"tokens computed, {np.median(calls) - 1:.1f} reads an answer, from {SIGNALS - {None}}; "
                    f"the gateway's CPU time is {own:.1%} of the unscored time",
                    flush=True,
                )


async def seconds_and_work(engine, gateway, client, requests):
    salt = {"cache_salt": uuid.uuid4().hex}  # no run profits from the one before
    before, busy = await work_so_far(engine), sum(gateway.cpu_times()[:2])
    _, seconds = await drive(client, [request | salt for request in requests], CLIENTS)
    return seconds, *(await work_so_far(engine) - before), sum(gateway.cpu_times()[:2]) - busy


async def work_so_far(engine):
    """Tokens computed and requests served, which no noise of the machine moves."""
    totals = Counter()
    for family in text_string_to_metric_families(await engine.text("../metrics")):
        for sample in family.samples:
            totals[sample.name.removeprefix("vllm:").removesuffix("_total")] += sample.value
    uncached, requests = (
        totals["prefix_cache_queries"] - totals["prefix_cache_hits"],
        totals["request_success"],
    )
    # A request's first token comes out of its prompt's pass.
    return np.array([uncached + totals["generation_tokens"] - requests, requests])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
