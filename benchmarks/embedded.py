"""The embedded engine's tokens a second with scores on, beside an earlier release and llama.cpp at 8 bits.

Usage: python benchmarks/embedded.py QUESTIONS.jsonl ADAPTER [release] [llama]

The release runs the adapter's model, and llama.cpp runs SmolLM2-360M. It gives no scores.
"""

import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from harness import PEERS, ROUNDS, SERVE, drive, greedy_requests, server, spread
from huggingface_hub import snapshot_download

from credence.adapter.format import load_adapter

RELEASE, LLAMA_MODEL = "74bf76e", "HuggingFaceTB/SmolLM2-360M-Instruct"


async def compare(path, ours, name, theirs, **variables):
    requests = iter(greedy_requests(path, 17 * ROUNDS + 1, "Explain your answer in detail.", max_tokens=24))

    async def rate(client, some):
        results, seconds = await drive(client, some, len(some))
        return sum(tokens for *_, tokens in results) / seconds

    async with AsyncExitStack() as stack:
        clients = [
            (await stack.enter_async_context(s))[0] for s in (server(*ours), server(*theirs, **variables))
        ]
        warming, rates = [next(requests) | {"max_tokens": 2}], {1: [], 16: []}
        for client in clients:
            await rate(client, warming)
        for _ in range(ROUNDS):
            for count, rounds in rates.items():
                fresh = [next(requests) for _ in range(count)]  # or an answer would come from a cache
                rounds.append([await rate(client, fresh) for client in clients])
    for count, rounds in rates.items():
        own, other = map(median, zip(*rounds, strict=True))
        ratio = spread([a / b for a, b in rounds])
        print(f"{count} clients: {own:.1f} tokens/s, {ratio} {name}'s {other:.1f}", flush=True)


def release():
    folder = Path("runs", RELEASE)
    if not folder.exists():
        folder.mkdir(parents=True)
        subprocess.run(f"git archive {RELEASE} | tar -x -C {folder}", shell=True, check=True)
    return str(folder.absolute() / "app")


def eight_bit_model():
    path = Path("runs/smollm2-q8.gguf")
    if not path.exists():
        weights = snapshot_download(LLAMA_MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
        convert = [sys.executable, Path(__file__).with_name("peers") / "to_gguf.py"]
        subprocess.run([*convert, weights, path], env={"PYTHONPATH": PEERS / "llama/python"}, check=True)
    return path


async def main(path, adapter, *peers):
    if "release" in peers or not peers:
        model = ["--model", load_adapter(Path(adapter)).base_model]
        await compare(
            Path(path), [*SERVE, "--adapter", adapter], RELEASE, [*SERVE, *model], PYTHONPATH=release()
        )
    if "llama" in peers or not peers:
        llama = [
            PEERS / "llama/bin/llama-server",
            "--model",
            eight_bit_model(),
            "--parallel",
            16,
            "--threads",
            2,
        ]
        await compare(Path(path), [*SERVE, "--model", LLAMA_MODEL], "llama.cpp", [*llama, "--ctx-size", 8192])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
