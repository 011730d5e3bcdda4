"""The gateway's memory and open files over 50,000 requests, from a replay engine.

Usage: python benchmarks/soak.py

The requests include refusals, escalations, feedback, and streams that the client abandons.
"""

import asyncio
import sys
import tempfile
from contextlib import aclosing, suppress
from pathlib import Path

from harness import SERVE, server

from credence.adapter.format import save_adapter
from credence.concurrency import gather_or_cancel
from credence.errors import RequestError

FAKE = Path(__file__).parent.parent / "tests/fake_vllm.py"
sys.path.append(str(FAKE.parent))
from fake_vllm import running_fake  # noqa: E402

ROUNDS, REQUESTS, CLIENTS = 10, 5000, 50


async def ask(client, number):
    text = f"How many?\n\n{number}"
    request = {"messages": [{"role": "user", "content": text}]}
    match number % 20:
        case 0:
            async with aclosing(client.stream("chat/completions", request)) as chunks:
                await anext(chunks)
        case 1:
            with suppress(RequestError):
                await client.call(f"unknown/{number}", request)
        case 2:
            await client.call("tts/early-stop", request | {"max_samples": 2})
        case 3:
            await client.call("confidence/score", request)
        case 7:
            await client.call("responses", {"input": text})
        case 8:
            reply = await client.call("chat/completions", request | {"confidence": {"escalate_below": 1}})
            await client.call("feedback", {"id": reply["id"], "right": True})
        case 9:
            await client.call("completions", {"prompt": text})
        case 4 | 5 | 6:
            *_, last = [chunk async for chunk in client.stream("chat/completions", request)]
            assert last["choices"][0]["confidence"]["score"]
        case _:
            [choice] = (await client.call("chat/completions", request))["choices"]
            assert (choice["message"]["content"], choice["confidence"]["calibrated"]) == (text, True)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with running_fake() as fake:
            save_adapter(await fake.scripted_adapter(), Path(folder))
        async with (
            server(sys.executable, FAKE, "--host", "127.0.0.1") as (engine, _),
            server(sys.executable, FAKE, "--host", "127.0.0.1", "--name", "larger") as (larger, _),
            server(
                *(*SERVE, "--engine-url", engine.base_url, "--adapter", folder, "--store", f"{folder}/store"),
                *("--escalate-to", "larger", "--escalate-url", larger.base_url),
            ) as (client, process),
        ):

            async def keep_asking(numbers):
                for number in numbers:
                    await ask(client, number)

            for done in range(REQUESTS, ROUNDS * REQUESTS + 1, REQUESTS):
                numbers = iter(range(done - REQUESTS, done))
                await gather_or_cancel(keep_asking(numbers) for _ in range(CLIENTS))
                memory = process.memory_info().rss / 2**20
                print(
                    f"{done:,} requests: {memory:.1f} MiB, {process.num_fds()} open files",
                    flush=True,
                )


if __name__ == "__main__":
    asyncio.run(main())
