"""Helpers that several test files share."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from credence.api.gateway import Gateway
from credence.api.server import serving
from credence.engines.http_client import HttpClient
from credence.settings import ServerSettings

ROOT = Path(__file__).parent.parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CREDENCE = str(Path(sys.executable).with_name("credence"))


def user(text):
    return [{"role": "user", "content": text}]


@asynccontextmanager
async def serve(engine, adapters=(), **settings):
    gateway = Gateway(engine, None, list(adapters))
    await gateway.refresh()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with serving(gateway, listener, ServerSettings(**settings)) as server:
            yield server


@asynccontextmanager
async def scripted_api(fake, parts=None, **settings):
    """A client of a server whose scores are what `fake.belief` says."""
    adapter = await fake.scripted_adapter(**parts or {})
    async with serve(fake.engine, [adapter], **settings) as server, HttpClient(server.url) as client:
        fake.reads.clear()
        yield client


async def chunks_of(client, request, route="chat/completions"):
    return [chunk async for chunk in client.stream(route, request)]


def text_of(chunks, index=0):
    parts = (part for chunk in chunks for part in chunk["choices"] if part["index"] == index)
    return "".join(part["delta"].get("content") or "" for part in parts)


async def eventually(condition, seconds=30):
    """Wait until the coroutine function `condition` gives something true, and return that."""
    async with asyncio.timeout(seconds):
        while not (result := await condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return result


async def run(*command, **options):
    """A command's exit status, output and errors."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=pipe, stderr=pipe, **options)
    output, errors = await process.communicate()
    return process.returncode, output.decode(), errors.decode()


@asynccontextmanager
async def serve_command(*command, **options):
    """A `credence serve` process that is ready, and its URL."""
    process = await asyncio.create_subprocess_exec(
        *map(str, command), "--port", "0", stderr=asyncio.subprocess.PIPE, **options
    )
    try:
        log = ""
        async with asyncio.timeout(180):
            while "Ready at " not in log:
                line = await process.stderr.readline()
                assert line, log
                log += line.decode()
        yield process, log.split("Ready at ")[1].strip()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()
