"""Streamed tokens per CPU-second: bare relays on aiohttp and on httpx, and the gateway with scores on.

Usage: python benchmarks/relay.py

The engine is a replay: the tests' scripted vLLM.
"""

import asyncio
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

import aiohttp
import httpx
import orjson
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from harness import SERVE, server

from credence.engines.events import EventParser
from credence.scoring.adapter import save_adapter

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from fake_vllm import running_fake

ROUNDS = 3
STREAMS = 32
PARAGRAPH_TOKENS = 50


def bare_relay(library, url):
    """Parses each event and writes it out again, which is the least that a gateway does."""
    app, clients = FastAPI(), {}

    async def with_aiohttp(body):
        session = clients.get(0) or clients.setdefault(0, aiohttp.ClientSession())
        async with session.post(f"{url}/chat/completions", json=body) as response:
            async for received in response.content.iter_any():
                yield received

    async def with_httpx(body):
        session = clients.get(0) or clients.setdefault(0, httpx.AsyncClient(timeout=None))
        async with session.stream("POST", f"{url}/chat/completions", json=body) as response:
            async for received in response.aiter_raw():
                yield received

    async def relayed(body):
        parser = EventParser()
        async for received in {"aiohttp": with_aiohttp, "httpx": with_httpx}[library](body):
            for data in parser.feed(received):
                yield b"data: %b\n\n" % (data if data == b"[DONE]" else orjson.dumps(orjson.loads(data)))

    @app.get("/v1/models")
    async def models():
        return {"data": []}

    @app.post("/v1/chat/completions")
    async def chat(request: Request):
        return StreamingResponse(relayed(await request.json()), media_type="text/event-stream")

    return app


async def tokens_a_cpu_second(client, process, tokens):
    async def stream():
        request = {"messages": [{"role": "user", "content": "Go on."}]}
        *_, last = [chunk async for chunk in client.stream("chat/completions", request)]
        assert last["choices"][0].get("confidence", {"score": 0})["score"] is not None

    before = sum(process.cpu_times()[:2])
    for _ in range(1000 // tokens):
        await asyncio.gather(*(stream() for _ in range(STREAMS)))
    return 1000 * STREAMS / (sum(process.cpu_times()[:2]) - before)


async def main():
    async with running_fake() as fake, AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        save_adapter(await fake.adapter(), folder)
        commands = {
            "bare relay, aiohttp": [sys.executable, __file__, "aiohttp", fake.url],
            "bare relay, httpx": [sys.executable, __file__, "httpx", fake.url],
            "Credence, scores on": [*SERVE, "--engine-url", fake.url, "--adapter", folder],
        }
        servers = {name: await stack.enter_async_context(server(*words)) for name, words in commands.items()}
        for tokens in (100, 1000):
            fake.text = ("x" * (PARAGRAPH_TOKENS - 2) + "\n\n") * (tokens // PARAGRAPH_TOKENS)
            rates = {name: [] for name in servers}
            for _ in range(ROUNDS):
                for name, (client, process) in servers.items():
                    rates[name].append(await tokens_a_cpu_second(client, process, tokens))
            for name, values in rates.items():
                print(f"{tokens}-token answers, {name}: {median(values):,.0f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        asyncio.run(main())
    else:
        uvicorn.run(bare_relay(*sys.argv[1:3]), port=int(sys.argv[-1]), log_level="warning")
