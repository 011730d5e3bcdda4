"""The recipes in examples/, against a real model."""

import json
import os
import re
import sys

import pytest

from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from support import MODEL, ROOT, run, serve, user

pytestmark = pytest.mark.clients

TOOL_MODEL = "ibm-granite/granite-4.0-350m"


@pytest.fixture(scope="module")
async def served(embedded):
    """What a recipe needs in its environment, and the choice that it must find."""
    async with serve(embedded, api_keys=("k",)) as server, HttpClient(server.url, "k") as client:
        request = {"messages": user("What is the capital of France?"), "temperature": 0}
        [choice] = (await client.call("chat/completions", request))["choices"]
        own = {"CREDENCE_URL": server.url, "CREDENCE_API_KEY": "k", "CREDENCE_MODEL": MODEL}
        yield os.environ | own | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}, choice


@pytest.mark.parametrize(
    ("program", "recipe", "ways"),
    [
        (sys.executable, "with_openai.py", ["create", "stream", "async"]),
        (sys.executable, "with_litellm.py", ["completion", "stream"]),
        (sys.executable, "with_langchain.py", ["invoke", "stream"]),
        ("node", "with_openai.js", ["create", "stream"]),
    ],
)
async def test_a_recipe_prints_the_answer_and_its_score(served, program, recipe, ways):
    environment, choice = served
    status, output, errors = await run(program, ROOT / "examples" / recipe, env=environment)
    assert status == 0, errors
    for way in ways:
        assert f"{way}: {choice['message']['content']} {choice['confidence']['score']}\n" in output
    if recipe == "with_openai.py":
        assert 0 < float(output.partition("parse: Paris ")[2].split()[0]) < 1


@pytest.fixture(scope="module")
async def served_with_tools():
    with open_embedded(TOOL_MODEL) as engine:
        async with serve(engine) as server:
            yield os.environ | {"CREDENCE_URL": server.url, "CREDENCE_MODEL": TOOL_MODEL}


@pytest.mark.parametrize(
    ("recipe", "printed"),
    [
        ("with_pydantic_ai.py", r"output: name='Ada' age=36\nstream: name='Ada' age=36\ntool: .*417"),
        ("with_instructor.py", r"create: Ada 36 [01]\.\d+\nstream: Ada 36\n"),
        ("with_responses.py", r"create: .*Paris.* 0\.\d+\nrun: .*417.*\nstream: .*417.* 0\.\d+"),
        ("with_vercel_ai.js", r"generate: .*Paris.* 0\.\d+\nstream: .*Paris.* 0\.\d+\ntool: .*417"),
    ],
)
async def test_a_client_that_calls_tools_works_with_its_defaults(served_with_tools, recipe, printed):
    program = "node" if recipe.endswith(".js") else sys.executable
    status, output, errors = await run(program, ROOT / "examples" / recipe, env=served_with_tools)
    assert status == 0, errors
    assert re.search(printed, output), output


async def test_the_curl_recipe_shows_the_confidence_both_ways(served):
    environment, choice = served
    _, output, _ = await run(ROOT / "examples/curl.sh", env=environment)
    whole, *_, last, done = filter(None, output.split("\n"))
    assert done == "data: [DONE]"
    for reply in (whole, last.removeprefix("data: ")):
        assert json.loads(reply)["choices"][0]["confidence"] == choice["confidence"]
