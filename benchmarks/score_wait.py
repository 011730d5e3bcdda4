"""The 99th percentile of the wait from an answer's last text to its score, with few clients and with many.

Usage: python benchmarks/score_wait.py QUESTIONS.jsonl VLLM_URL SLOTS

That vLLM runs with --max-num-seqs SLOTS --scheduling-policy priority.
"""

import asyncio
import sys
import time
import uuid
from pathlib import Path

import numpy as np
from harness import ROUNDS, SERVE, greedy_requests, server

from credence.long_runs import map_with_progress

ANSWERS = 36  # a round


async def waits(client, requests, clients):
    salt = {"cache_salt": uuid.uuid4().hex}

    async def wait(request):
        arrivals = [
            (time.perf_counter(), chunk) async for chunk in client.stream("chat/completions", request | salt)
        ]
        before = max(at for at, chunk in arrivals if chunk["choices"][0]["delta"].get("content"))
        after, last = arrivals[-1]
        if last["choices"][0]["confidence"]["score"] is None:
            sys.exit("An answer got no score, so the run does not count.")
        return after - before

    return await map_with_progress(wait, requests, clients, f"{clients} at once")


async def main(path, url, slots):
    requests, found = greedy_requests(Path(path), ANSWERS), {}
    few, many, gateway = int(slots) // 2, 4 * int(slots), [*SERVE, "--engine-url", url]
    async with server(*gateway) as (plain, _), server(*gateway, "--engine-slots", slots) as (limited, _):
        cases = {
            "few clients": (plain, few),
            "many": (plain, many),
            "many, with --engine-slots": (limited, many),
        }
        await waits(plain, requests[:few], few)
        for _ in range(ROUNDS):
            for name, (client, clients) in cases.items():
                start = time.perf_counter()
                found.setdefault(name, []).append(
                    (await waits(client, requests, clients), time.perf_counter() - start)
                )
    tails = {name: np.quantile([waited for waited, _ in rounds], 0.99) for name, rounds in found.items()}
    for name, tail in tails.items():
        rate = ANSWERS / np.median([seconds for _, seconds in found[name]])
        print(f"{name}: p99 {tail:.2f} s, {tail / tails['few clients']:.1f}x; {rate:.1f} answers a second")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
