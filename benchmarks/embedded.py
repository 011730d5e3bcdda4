"""The embedded engine's tokens a second with scores on, beside `transformers serve` without any.

Usage: python benchmarks/embedded.py QUESTIONS.jsonl
"""

import asyncio
import sys
import time
import uuid
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from harness import PEERS, ROUNDS, SERVE, drive, greedy_requests, server, spread

from credence.shipped import DEFAULT_MODEL

# In float32, since most CPUs only emulate the checkpoint's bfloat16.
PEER = [
    PEERS / "transformers/bin/transformers",
    "serve",
    DEFAULT_MODEL,
    "--dtype",
    "float32",
    "--host",
    "127.0.0.1",
]
# As large as ours. Left to itself, it takes all the memory of a machine without a GPU.
CACHE = ["--cb-block-size", 32, "--cb-num-blocks", 256, "--cb-max-batch-tokens", 256]
COMMANDS = {
    "Credence": SERVE,
    "transformers serve": PEER,
    "with continuous batching": [*PEER, "--continuous-batching", *CACHE],
}


async def rate(client, requests, clients):
    results, seconds = await drive(client, requests, clients)
    return sum(tokens for *_, tokens in results) / seconds


async def main(path):
    requests = greedy_requests(path, 17 * ROUNDS + 1, "Explain your answer in detail.", max_tokens=24)
    requests, rates = iter(r | {"model": DEFAULT_MODEL} for r in requests), {}
    async with AsyncExitStack() as stack:
        servers = {name: await stack.enter_async_context(server(*words)) for name, words in COMMANDS.items()}
        warming = [next(requests) | {"max_tokens": 2}]
        for client, _ in servers.values():
            await rate(client, warming, 1)
        for _ in range(ROUNDS):
            for clients in (1, 16):
                fresh = [next(requests) for _ in range(clients)]  # or an answer would come from our cache
                for name, (client, _) in servers.items():
                    rates.setdefault(clients, {}).setdefault(name, []).append(
                        await rate(client, fresh, clients)
                    )
        for clients, found in rates.items():
            for name, values in found.items():
                ratios = [own / other for own, other in zip(found["Credence"], values, strict=True)]
                print(
                    f"{clients} clients, {name}: {median(values):.1f} tokens/s; ours is {spread(ratios)}",
                    flush=True,
                )
        client, process = servers["Credence"]
        for words in (800, 8000):  # the longer fills the cache, which is when memory peaks
            start, text = time.perf_counter(), uuid.uuid4().hex[:8] + " word" * words
            await client.call(
                "chat/completions", {"messages": [{"role": "user", "content": text}], "max_tokens": 4}
            )
            print(
                f"A prompt of {words} tokens: {time.perf_counter() - start:.1f} s, "
                f"{process.memory_info().rss / 1e9:.1f} GB"
            )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
