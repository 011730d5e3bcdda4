"""The embedded engine's tokens a second at 1 and 16 clients, with scores on and off, and its peak memory.

Usage: python benchmarks/embedded.py QUESTIONS.jsonl
"""

import asyncio
import resource
import sys
import time
import uuid
from pathlib import Path
from statistics import median

from harness import SERVE, drive, greedy_requests, server

from credence.shipped import DEFAULT_MODEL

ROUNDS = 3


async def main(path):
    requests = greedy_requests(path, 32, "Explain your answer in detail.", max_tokens=64)
    rates = {}
    async with server(*SERVE) as (client, _):
        for _ in range(ROUNDS):
            for clients, scored in [(1, True), (1, False), (16, True)]:
                # A fresh salt, or a greedy answer that was given before would come from the cache.
                options = {"stream": True, "confidence": scored, "cache_salt": uuid.uuid4().hex}
                results, seconds = await drive(
                    client, [r | options for r in requests[: 2 * clients]], clients
                )
                rates.setdefault((clients, scored), []).append(sum(r[2] for r in results) / seconds)
        for words in (800, 8000):  # the longer fills the cache, which is when memory peaks
            start = time.perf_counter()
            long = {"messages": [{"role": "user", "content": f"{words}" + " word" * words}], "max_tokens": 4}
            await client.call("chat/completions", long)
            print(f"A prompt of {words} tokens: {time.perf_counter() - start:.1f} s")
    for (clients, scored), values in rates.items():
        print(f"{DEFAULT_MODEL}, {clients} clients, scored={scored}: {median(values):.1f} tokens/s")
    print(f"16 clients over 1: {median(rates[16, True]) / median(rates[1, True]):.2f}x")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
