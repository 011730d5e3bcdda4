"""Streamed tokens per CPU-second and the time to the first, for the gateway, LiteLLM's proxy and bare relays.

Usage: python benchmarks/relay.py

The engine is a replay: the tests' scripted vLLM.
"""

import asyncio
import sys
import time
from contextlib import AsyncExitStack
from statistics import median

import aiohttp
import httpx
import orjson
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from harness import PEERS, ROUNDS, SERVE, replay, server, spread

from credence.engines.events import EventParser
from credence.engines.http_client import HttpClient

REQUEST = {"model": "fake", "messages": [{"role": "user", "content": "Go on."}]}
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
        *_, last = [chunk async for chunk in client.stream("chat/completions", REQUEST)]
        assert last["choices"][0].get("confidence", {"score": 0})["score"] is not None

    before, waves = sum(process.cpu_times()[:2]), 0
    while (spent := sum(process.cpu_times()[:2]) - before) < 1.5:
        await asyncio.gather(*(stream() for _ in range(STREAMS)))
        waves += 1
    return waves * tokens * STREAMS / spent


async def first_token_milliseconds(client):
    start, arrivals = time.perf_counter(), []
    async for chunk in client.stream("chat/completions", REQUEST):
        arrivals += [time.perf_counter() for choice in chunk["choices"] if choice["delta"].get("content")]
    return 1000 * (arrivals[0] - start)


async def main():
    async with replay() as (fake, options), AsyncExitStack() as stack:
        litellm = [PEERS / "litellm/bin/litellm", "--host", "127.0.0.1", "--api_base", fake.url]
        commands = {
            "Credence, scores on": [*SERVE, *options],
            "LiteLLM's proxy": [*litellm, "--model", "openai/fake", "--alias", "fake"],
            "bare relay, aiohttp": [sys.executable, __file__, "aiohttp", fake.url],
            "bare relay, httpx": [sys.executable, __file__, "httpx", fake.url],
        }
        servers = {name: await stack.enter_async_context(server(*words)) for name, words in commands.items()}
        clients = {name: client for name, (client, _) in servers.items()}
        clients["the engine alone"] = await stack.enter_async_context(HttpClient(fake.url))
        fake.text, fake.pause = "Yes.", 0.002
        waits = [[await first_token_milliseconds(client) for client in clients.values()] for _ in range(100)]
        *others, alone = map(median, zip(*waits, strict=True))
        for name, wait in zip(servers, others, strict=True):
            print(f"Added to the first token, {name}: {wait - alone:.2f} ms", flush=True)
        fake.pause = 0
        for tokens in (100, 500):
            fake.text = ("x" * (PARAGRAPH_TOKENS - 2) + "\n\n") * (tokens // PARAGRAPH_TOKENS)
            rates = {name: [] for name in servers}
            for _ in range(ROUNDS):
                for name, (client, process) in servers.items():
                    rates[name].append(await tokens_a_cpu_second(client, process, tokens))
            for name, values in rates.items():
                ratios = [
                    own / other for own, other in zip(rates["Credence, scores on"], values, strict=True)
                ]
                print(
                    f"{tokens}-token answers, {name}: {median(values):,.0f}; ours is {spread(ratios)}",
                    flush=True,
                )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        asyncio.run(main())
    else:
        uvicorn.run(bare_relay(*sys.argv[1:3]), port=int(sys.argv[-1]), log_level="warning")
