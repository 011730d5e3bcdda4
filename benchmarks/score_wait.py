"""The 99th percentile of the wait for an answer's score, as 32 clients see it.

Usage: python benchmarks/score_wait.py QUESTIONS.jsonl VLLM_URL

The last token is the one that ends the turn. It has no text, and takes the engine a step like any other.
"""

import asyncio
import sys
import time
import uuid
from pathlib import Path

import numpy as np
from harness import SERVE, greedy_requests, server

from credence.long_runs import map_with_progress

ANSWERS, CLIENTS = 160, 32


async def main(path, url):
    options = {"cache_salt": uuid.uuid4().hex, "return_token_ids": True}

    async def waits(request):
        chunks = client.stream("chat/completions", request | options)
        arrivals = [(time.perf_counter(), chunk["choices"][0]) async for chunk in chunks]
        scored_at, last = arrivals[-1]
        if last["confidence"]["score"] is None:
            sys.exit("An answer got no score, so the run does not count.")
        token_at = max(at for at, choice in arrivals if choice.get("token_ids"))
        return scored_at - token_at, scored_at - max(at for at, c in arrivals if c["delta"].get("content"))

    async with server(*SERVE, "--engine-url", url) as (client, _):
        found = await map_with_progress(waits, greedy_requests(Path(path), ANSWERS), CLIENTS, "Asking")
    after_token, after_text = 1000 * np.quantile(found, 0.99, axis=0)
    print(f"p99: {after_token:.1f} ms after the last token, {after_text:.0f} ms after the last text")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
