import os
import shlex
from contextlib import closing

import aiohttp
import pytest
from hypothesis import settings
from openai import AsyncOpenAI

from credence.answers.embedder import Embedder
from credence.data.run_store import RunStore
from credence.engines import pool
from credence.engines.selection import open_embedded
from credence.engines.vllm.engine import VllmEngine
from credence.engines.vllm.launcher import launched_vllm
from fake_vllm import running_fake
from support import MODEL, ROOT, serve

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has a core, and torch is imported later
    os.environ["OMP_NUM_THREADS"] = "1"

os.environ["CREDENCE_CPU_PRECISION"] = "float32"  # the tests compare scores more closely than bfloat16 allows

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_waits_in_a_pool(monkeypatch):
    monkeypatch.setattr(pool, "FIRST_WAIT_SECONDS", 0)


@pytest.fixture(scope="session")
def embedded():
    with open_embedded(MODEL) as engine:
        yield engine


@pytest.fixture(scope="session")
def embedder():
    return Embedder()


@pytest.fixture(scope="session")
async def vllm_client():
    script = shlex.quote(str(ROOT / "benchmarks/vllm-cpu.sh"))
    command = f"{script} {{model}} --enable-auto-tool-choice --tool-call-parser hermes"
    async with launched_vllm(command, MODEL) as client:
        yield client


@pytest.fixture(scope="session")
async def vllm(vllm_client):
    engine = VllmEngine(vllm_client)
    await engine.check((await engine.models())[0])
    return engine


@pytest.fixture(scope="session", params=["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def engine(request):
    """Each real engine in turn. Tests that take it are the contract that both must keep."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def running_requests(engine, request):
    """A coroutine function that counts what the engine is working on."""
    if not isinstance(engine, VllmEngine):

        async def count_jobs():
            return len(engine.scheduler.jobs)

        return count_jobs
    metrics_url = request.getfixturevalue("vllm_client").base_url.with_path("/metrics")

    async def count_requests():
        async with aiohttp.request("GET", metrics_url) as response:
            lines = (await response.text()).splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("vllm:num_requests_running"))

    return count_requests


@pytest.fixture(scope="session")
async def server(engine):
    async with serve(engine) as running:
        yield running


@pytest.fixture
async def client(server):
    async with AsyncOpenAI(base_url=server.url, api_key="unused", max_retries=0) as openai:
        yield openai


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def fake():
    async with running_fake() as engine:
        yield engine


@pytest.fixture
async def larger():
    """Another scripted server, whose model has a name and an answer of its own."""
    async with running_fake() as engine:
        engine.name, engine.text = "larger", "It is Lyon."
        engine.spoil_chunk = lambda chunk: chunk | {"model": engine.name}
        yield engine


@pytest.fixture(params=["read", "tap"])
def either_signal(request, fake):
    """The scripted vLLM, without the plugin and with it."""
    fake.taps = request.param == "tap"
    return fake


@pytest.fixture
def store(tmp_path):
    with closing(RunStore(tmp_path / "run.sqlite")) as opened:
        yield opened
