"""What the benchmarks share: server processes, and clients that keep a server busy."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from credence.commands.evaluate import open_examiner
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.fitting.files.loading import load_questions
from credence.fitting.prompts import chat, question_text
from credence.fitting.questions import sample_questions
from credence.fitting.workers import map_with_progress
from credence.settings import EngineSettings, ServerSettings

RUN_FILE = Path("runs/eval.sqlite")
SERVE = [Path(sys.executable).with_name("credence"), "serve"]


@asynccontextmanager
async def server(*command):
    """Run a command that takes --port, and give a client of it and its process once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen(
        [*map(str, command), "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        async with HttpClient(f"http://127.0.0.1:{port}/v1") as client:
            while not await _answers(client):
                if process.poll() is not None:
                    sys.exit(f"{command} did not start")
                await asyncio.sleep(0.05)
            yield client, process
    finally:
        process.terminate()
        process.wait()


@asynccontextmanager
async def examiner(engine_url=None):
    """A client of the default model's server, which keeps its replies where `credence eval` does."""
    async with open_examiner(
        ServerSettings(EngineSettings(urls=(engine_url,) if engine_url else ()), port=0), RUN_FILE
    ) as opened:
        yield opened


async def _answers(client):
    with suppress(CredenceError):
        return await client.call("models")


def greedy_requests(path, count, system="Answer in one sentence.", max_tokens=64):
    questions = sample_questions(load_questions(path), count)
    settings = {"temperature": 0, "max_tokens": max_tokens}
    return [{"messages": chat(system, question_text(question))} | settings for question in questions]


async def drive(client, requests, clients):
    """Each request's text, score and token count, and the seconds that all of them took."""

    async def ask(request):
        if request.get("stream"):
            with_usage = request | {"stream_options": {"include_usage": True}}
            *chunks, reply = [chunk async for chunk in client.stream("chat/completions", with_usage)]
            text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
            choice = chunks[-1]["choices"][0]
        else:
            reply = await client.call("chat/completions", request)
            [choice] = reply["choices"]
            text = choice["message"]["content"]
        if "confidence" in choice and choice["confidence"]["score"] is None:
            sys.exit("An answer got no score, so the run does not count.")
        return text, choice.get("confidence", {}).get("score"), reply["usage"]["completion_tokens"]

    start = time.perf_counter()
    results = await map_with_progress(ask, requests, clients, f"{clients} at once")
    return results, time.perf_counter() - start
