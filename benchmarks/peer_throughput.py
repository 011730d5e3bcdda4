"""Scored answers a second, beside uqlm's BlackBoxUQ with five samples, on one vLLM.

Usage: python benchmarks/peer_throughput.py QUESTIONS.jsonl VLLM_URL
"""

import asyncio
import sys
import uuid
from pathlib import Path
from statistics import median

from harness import ROUNDS, SERVE, drive, greedy_requests, peer, server, spread

QUESTIONS = 48


async def main(path, url):
    requests = greedy_requests(Path(path), QUESTIONS)
    system, questions = requests[0]["messages"][0]["content"], [r["messages"][1]["content"] for r in requests]
    speeds, tokens, seconds = [], [], []
    async with server(*SERVE, "--engine-url", url) as (gateway, _):
        chat = {"base_url": url, "model": (await gateway.call("models"))["data"][0]["id"], "max_tokens": 64}
        await drive(gateway, requests[:4], 4)
        for _ in range(ROUNDS):
            ours, theirs = ({"cache_salt": uuid.uuid4().hex} for _ in range(2))
            results, own = await drive(gateway, [request | ours for request in requests], QUESTIONS)
            # A new process, since uqlm can hang in a later round. Its clock starts once it has loaded.
            async with peer("uqlm") as uqlm:
                other = await uqlm(
                    {"chat": chat | {"extra_body": theirs}, "system": system, "questions": questions}
                )
            speeds.append(other["seconds"] / own)
            tokens.append(other["tokens"] / sum(count for *_, count in results))
            seconds.append(own)
    print(f"Credence: {QUESTIONS / median(seconds):.2f} scored answers a second, {spread(speeds)} uqlm's")
    print(f"uqlm generates {spread(tokens)} the tokens")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
