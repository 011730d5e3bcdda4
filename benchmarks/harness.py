"""What the benchmarks share: server processes, and clients that keep a server busy."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from credence.adapter.format import save_adapter
from credence.answers.question import sample_questions
from credence.answers.wording import chat, question_text
from credence.data.files.loading import load_questions
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.evaluation.run import open_client
from credence.long_runs import map_with_progress
from credence.settings import EngineSettings, ServerSettings

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv-peers"
ROUNDS = 3
SIGNALS = set()  # that have scored the answers of `drive`
RUN_FILE = Path("runs/eval.sqlite")
SERVE = [Path(sys.executable).with_name("credence"), "serve"]


@asynccontextmanager
async def server(*command, **variables):
    """Run a command that takes --port, and give a client of it and its process once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = f"sk-{secrets.token_hex(32)}"
    process = psutil.Popen(
        [*map(str, command), "--port", str(port)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # LiteLLM needs keys, and would download prices.
        env=os.environ
        | variables
        | {"LITELLM_MASTER_KEY": key, "OPENAI_API_KEY": key, "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
    )
    try:
        async with HttpClient(f"http://127.0.0.1:{port}/v1", key) as client:
            while not await _answers(client):
                if process.poll() is not None:
                    sys.exit(f"{command} did not start")
                await asyncio.sleep(0.05)
            yield client, process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait()


@asynccontextmanager
async def eval_client(engine_url=None, adapters=(), **settings):
    """A client of a server that keeps its replies as `credence eval` does."""
    engine = EngineSettings(urls=(engine_url,) if engine_url else ())
    async with open_client(ServerSettings(engine, adapters, port=0, **settings), RUN_FILE) as opened:
        yield opened


@asynccontextmanager
async def replay():
    """The tests' scripted vLLM, and the options that put a gateway with real heads before it."""
    sys.path.append(str(ROOT / "tests"))
    from fake_vllm import running_fake

    with tempfile.TemporaryDirectory() as folder:
        async with running_fake() as fake:
            save_adapter(await fake.replayed_adapter(), Path(folder))
            fake.chats = fake.reads = fake.ranks = fake.continuations = deque(maxlen=1)
            yield fake, ["--engine-url", fake.url, "--adapter", folder]


@asynccontextmanager
async def peer(name, **variables):
    """A function that gives a job to a peer's script, which runs in the peer's own environment."""
    command, pipe = (
        [PEERS / name / "bin/python", Path(__file__).with_name("peers") / f"with_{name}.py"],
        subprocess.PIPE,
    )
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, limit=2**26, env=os.environ | variables
    )

    async def run(job):
        process.stdin.write(json.dumps(job).encode() + b"\n")
        return json.loads(await process.stdout.readline())

    try:
        yield run
    finally:
        process.stdin.close()
        await process.wait()


def spread(ratios):
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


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
            body = request | {"stream_options": {"include_usage": True}}
            chunks = [chunk async for chunk in client.stream("chat/completions", body)]
            choices, reply = [choice for chunk in chunks for choice in chunk["choices"]], chunks[-1]
            text, choice = "".join(part["delta"].get("content") or "" for part in choices), choices[-1]
        else:
            reply = await client.call("chat/completions", request)
            [choice] = reply["choices"]
            text = choice["message"]["content"]
        if "confidence" in choice and choice["confidence"]["score"] is None:
            sys.exit("An answer got no score, so the run does not count.")
        SIGNALS.add(choice.get("confidence", {}).get("signal"))
        return text, choice.get("confidence", {}).get("score"), reply["usage"]["completion_tokens"]

    start = time.perf_counter()
    results = await map_with_progress(ask, requests, clients, f"{clients} at once")
    return results, time.perf_counter() - start
