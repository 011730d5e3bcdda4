"""Replies against OpenAI's own API description, named by the variable OPENAI_SPEC."""

import json
import os
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from fake_vllm import with_a_call
from support import MODEL, response_events, scripted_api, user

pytestmark = pytest.mark.skipif(not os.environ.get("OPENAI_SPEC"), reason="OPENAI_SPEC is not set")


def allow_nulls(node):
    """The description says `nullable`, which JSON Schema does not know."""
    if isinstance(node, list):
        return [allow_nulls(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: allow_nulls(value) for key, value in node.items()}
    return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") is True else schema


@pytest.fixture(scope="module")
def problems():
    spec = yaml.load(Path(os.environ["OPENAI_SPEC"]).read_bytes(), yaml.CSafeLoader)
    components = {"components": allow_nulls(spec["components"])}

    def find(name, value):
        validator = Draft202012Validator(components | {"$ref": f"#/components/schemas/{name}"})
        return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]

    return find


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"logprobs": True, "n": 2},
        {"confidence": False},
        {"stop": ["is"]},
        {"confidence": {"abstain_below": 1}},
        {"confidence": {"segments": "entropy", "stop_below": 1}, "max_tokens": 30},
        {"max_samples": 2, "logprobs": True},
    ],
)
async def test_completions_and_chunks(http, server, problems, options):
    url = f"{server.url}/{'tts/early-stop' if 'max_samples' in options else 'chat/completions'}"
    body = {"model": MODEL, "messages": user("What is 2 + 2?"), "max_tokens": 10, "seed": 0} | options
    async with http.post(url, json=body) as response:
        assert problems("CreateChatCompletionResponse", await response.json()) == []
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    async with http.post(url, json=body) as response:
        *events, done = (await response.text()).strip().split("\n\n")
    assert done == "data: [DONE]"
    assert len(events) > 2
    for event in events:
        assert problems("CreateChatCompletionStreamResponse", json.loads(event.removeprefix("data: "))) == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_output_tokens": 2, "include": ["message.output_text.logprobs"]},
        {"confidence": {"abstain_below": 1}},
    ],
)
async def test_responses_and_their_events(http, server, problems, options):
    body = {"model": MODEL, "input": "What is 2 + 2?", "max_output_tokens": 20, "temperature": 0} | options
    async with http.post(f"{server.url}/responses", json=body) as response:
        assert problems("Response", await response.json()) == []
    for event in await response_events(server.url, body):
        assert problems("ResponseStreamEvent", event) == []


async def test_a_responses_thoughts_calls_segments_and_failure(fake, problems):
    fake.text, fake.reasoning, fake.tokens_a_chunk = "One.\n\nTwo.", "Hm.", 3
    fake.spoil_chunk = with_a_call
    body = {"input": "Hi", "tools": [{"type": "function", "name": "look"}]}
    async with scripted_api(fake) as client:
        events = await response_events(client.base_url, body)
        fake.last_event = b""
        events += (await response_events(client.base_url, body))[-1:]
    assert {"response.reasoning_text.done", "response.function_call_arguments.done", "error"} <= {
        e["type"] for e in events
    }
    assert [problem for event in events for problem in problems("ResponseStreamEvent", event)] == []


async def test_a_plain_completion(http, server, problems):
    body = {"model": MODEL, "prompt": ["One, two,", "A, B,"], "max_tokens": 3, "logprobs": 0}
    async with http.post(f"{server.url}/completions", json=body) as response:
        assert problems("CreateCompletionResponse", await response.json()) == []


async def test_models_and_errors(http, server, problems):
    async with http.get(f"{server.url}/models") as response:
        assert problems("ListModelsResponse", await response.json()) == []
    too_long = {"messages": user("Hi"), "max_tokens": 10**6}
    async with http.post(f"{server.url}/chat/completions", json=too_long) as response:
        assert problems("ErrorResponse", await response.json()) == []
    assert problems("ErrorResponse", {"error": {"message": "incomplete"}})
