"""Wall time through Credence with scores on, over the time of the same vLLM alone.

Usage: python benchmarks/scoring_cost.py QUESTIONS.jsonl VLLM_URL
"""

import asyncio
import sys
import uuid
from pathlib import Path
from statistics import median

from harness import SERVE, drive, greedy_requests, server

from credence.engines.http_client import HttpClient

CLIENTS = 32
ROUNDS = 3


async def main(path, url):
    short = greedy_requests(Path(path), 2 * CLIENTS)
    long = {"max_tokens": 200, "ignore_eos": True, "stream": True}
    workloads = {
        "one sentence": short,
        "200 tokens, streamed": [request | long for request in short[:CLIENTS]],
    }
    async with server(*SERVE, "--engine-url", url) as (gateway, _), HttpClient(url) as engine:
        await drive(gateway, short[:CLIENTS], CLIENTS)  # warms vLLM up
        for name, requests in workloads.items():
            ratios = []
            for _ in range(ROUNDS):
                alone, scored = [await seconds(client, requests) for client in (engine, gateway)]
                ratios.append(scored / alone)
            print(f"{name}: {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


async def seconds(client, requests):
    salt = {"cache_salt": uuid.uuid4().hex}  # no run profits from the one before
    return (await drive(client, [request | salt for request in requests], CLIENTS))[1]


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
