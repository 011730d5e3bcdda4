"""Wall time through Credence with scores on, over the time of the same vLLM alone.

Usage: python benchmarks/scoring_cost.py QUESTIONS.jsonl VLLM_URL
"""

import asyncio
import sys
import uuid
from pathlib import Path

from harness import ROUNDS, SERVE, drive, greedy_requests, server, spread

from credence.engines.http_client import HttpClient
from credence.questions.generated.word_problems import word_problems
from credence.questions.prompts import chat

CLIENTS = 32


async def main(path, url):
    short = greedy_requests(Path(path), 2 * CLIENTS)
    length = {"temperature": 0, "max_tokens": 200, "ignore_eos": True, "stream": True}
    long = [{"messages": chat(None, problem.question)} | length for problem in word_problems(CLIENTS)]
    workloads = {
        "one sentence": (short, ["paragraph"]),
        "200 tokens, streamed": (long, ["none", "paragraph"]),
    }
    async with server(*SERVE, "--engine-url", url) as (gateway, _), HttpClient(url) as engine:
        await drive(gateway, short[:CLIENTS], CLIENTS)  # warms vLLM up
        for name, (requests, strategies) in workloads.items():
            ratios = {strategy: [] for strategy in strategies}
            for _ in range(ROUNDS):
                alone = await seconds(engine, requests)
                for strategy, values in ratios.items():
                    scored = [request | {"confidence": {"segments": strategy}} for request in requests]
                    values.append(await seconds(gateway, scored) / alone)
            for strategy, values in ratios.items():
                print(f"{name}, segments {strategy}: {spread(values)}", flush=True)


async def seconds(client, requests):
    salt = {"cache_salt": uuid.uuid4().hex}  # no run profits from the one before
    return (await drive(client, [request | salt for request in requests], CLIENTS))[1]


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
