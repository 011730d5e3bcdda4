"""Helpers that several test files share."""

import asyncio
import inspect
import json
import re
import socket
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import patch

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from credence.cli import app
from credence.engines.fleet import fleet_of
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.server.escalation import open_larger_model
from credence.server.gateway import Gateway
from credence.server.ledger import open_ledger
from credence.server.lifecycle import Backends, listen, serving
from credence.settings import ServerSettings
from credence.training.recipe import Recipe

ROOT = Path(__file__).parent.parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CREDENCE = str(Path(sys.executable).with_name("credence"))


def recipe_of(sources, **parts):
    return Recipe(sources=sources, out_of_scope={"requests": 0}, **parts)


def user(text):
    return [{"role": "user", "content": text}]


# Each POST route, with a small request for it.
ROUTES = {
    "chat/completions": {"messages": user("How many?")},
    **{
        route: {"messages": user("How many?"), "max_samples": 2}
        for route in ("tts/self-consistency", "tts/early-stop", "confidence/sca")
    },
    "confidence/score": {"messages": [*user("How many?"), {"role": "assistant", "content": "7"}]},
    "confidence/compare": {"a": user("How many?"), "b": user("How few?")},
}


@asynccontextmanager
async def serve(engine, adapters=(), larger_adapters=(), **options):
    """`engine` may be a list of replicas."""
    settings = ServerSettings(port=0, **options)
    gateway = Gateway(fleet_of(*engine if isinstance(engine, list) else [engine]), settings, list(adapters))
    await gateway.start()
    with listen(settings) as listener:
        async with (
            open_ledger(settings) as ledger,
            open_larger_model(settings, list(larger_adapters)) as larger,
            serving(Backends(gateway, larger, ledger), listener, settings) as server,
        ):
            yield server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def is_ready(client, route="../ready"):
    try:
        return await client.call(route)
    except CredenceError:
        return False


async def scraped(url):
    """A function that adds up the samples of a metric that have the given labels."""
    async with aiohttp.request("GET", URL(str(url)).with_path("/metrics")) as response:
        samples = [
            s for family in text_string_to_metric_families(await response.text()) for s in family.samples
        ]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"credence_{name}" and labels.items() <= s.labels.items()
        )

    total.samples = samples
    return total


@asynccontextmanager
async def scripted_api(fake, parts=None, **settings):
    """A client of a server whose scores are what `fake.belief` says."""
    adapter = await fake.scripted_adapter(**parts or {})
    async with serve(fake.engine, [adapter], **settings) as server, HttpClient(server.url) as client:
        fake.reads.clear()
        yield client


async def chunks_of(client, request, route="chat/completions"):
    return [chunk async for chunk in client.stream(route, request)]


async def response_events(url, request):
    """The events of a streamed response, each of which must be named by its type."""
    address = URL(str(url)).with_path("/v1/responses")
    async with aiohttp.request("POST", address, json=request | {"stream": True}) as response:
        found = re.findall(r"event: (.*)\ndata: (.*)\n\n", text := await response.text())
    events = [json.loads(data) for _, data in found]
    assert [event["type"] for event in events] == [name for name, _ in found] != [], text
    return events


def text_of(chunks, index=0):
    parts = (part for chunk in chunks for part in chunk["choices"] if part["index"] == index)
    return "".join(part["delta"].get("content") or "" for part in parts)


async def eventually(condition, seconds=30):
    """Wait until `condition`, a function or a coroutine function, gives something true, and return that."""
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)


async def run(*command, **options):
    """A command's exit status, output and errors."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=pipe, stderr=pipe, **options)
    output, errors = await process.communicate()
    return process.returncode, output.decode(), errors.decode()


@asynccontextmanager
async def serve_command(*command, **options):
    """A `credence serve` process that is ready, and its URL."""
    with tempfile.NamedTemporaryFile("r") as log:  # a pipe that nobody reads would fill up
        process = await asyncio.create_subprocess_exec(
            *map(str, command), "--port", "0", stderr=log, **options
        )
        process.log = Path(log.name)

        async def announced():
            assert process.returncode is None, process.log.read_text()
            return re.search(r"Ready at (http://[^\s\"]+)", process.log.read_text())

        try:
            yield process, (await eventually(announced, 180))[1]
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


async def command(*arguments):
    """Run a command on this event loop, which spares its imports. A failure is raised as it is."""
    started = []
    with patch(
        f"credence.cli.{'evaluate' if arguments[0] == 'eval' else arguments[0].replace('-', '_')}.run",
        lambda work, _: started.append(work),
    ):
        app(list(map(str, arguments)), standalone_mode=False)
    await started[0]
