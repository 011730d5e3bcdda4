"""Whether a score depends on the engine or the batch, and whether scoring changes the text.

Usage: python benchmarks/agreement.py QUESTIONS.jsonl VLLM_URL COUNT
"""

import asyncio
import sys
import uuid
from pathlib import Path

import numpy as np
from harness import SERVE, drive, greedy_requests, server

BATCH = 32


def compare(label, first, second):
    same = [(a[1], b[1]) for a, b in zip(first, second, strict=True) if a[0] == b[0]]
    gaps = [abs(a - b) for a, b in same if b is not None]
    scores = f"; scores differ by {np.mean(gaps):.4f} on average, {max(gaps):.4f} at most" if gaps else ""
    print(f"{label}: {len(same)} of {len(first)} texts identical{scores}", flush=True)


async def measure(name, client, requests):
    async def run(chosen, clients, scored=True):
        options = {"confidence": scored, "cache_salt": uuid.uuid4().hex}
        return (await drive(client, [request | options for request in chosen], clients))[0]

    batched = await run(requests, BATCH)
    few = len(requests) // 4  # one at a time is slow
    compare(f"{name}, alone and in a batch", batched[:few], await run(requests[:few], 1))
    compare(f"{name}, scoring on and off", batched, await run(requests, BATCH, scored=False))
    return batched


async def main(path, url, count):
    requests = greedy_requests(Path(path), int(count))
    async with server(*SERVE, "--engine-url", url) as (client, _):
        model = (await client.call("models"))["data"][0]["id"]
        on_vllm = await measure("vLLM", client, requests)
    async with server(*SERVE, "--model", model) as (client, _):
        compare("The two engines", on_vllm, await measure("Embedded", client, requests))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
