"""What only vLLM does, and how it compares with the embedded engine."""

import asyncio
import json
import os

import numpy as np
import pytest

from credence.adapter.format import load_adapter
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.shipped import ADAPTERS
from credence.training.output_embedding import load_output_embedding
from credence.training.states import RecoveredStates, TappedStates
from support import MODEL, serve, user

pytestmark = pytest.mark.vllm

BASE = {"messages": user("What is the capital of France?"), "temperature": 0, "max_tokens": 40}
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def common():
    """The test adapter with the signals that this vLLM has, since the tap and the read score differently."""
    adapter = load_adapter(ADAPTERS / "smollm2-135m")
    return [adapter.model_copy(update={"tap": None}) if os.getenv("CREDENCE_TAP") == "0" else adapter]


async def first_choice(engine, request, adapters=()):
    async with serve(engine, adapters) as server, HttpClient(server.url) as client:
        return (await client.call("chat/completions", request))["choices"][0]


@pytest.mark.parametrize(
    "question", ["Who wrote Emma?", "What is 12 * 7?", "Which river flows through Cairo?"]
)
async def test_both_engines_give_the_same_text_and_score(vllm, embedded, common, question):
    request = BASE | {"messages": user(question)}
    a, b = [await first_choice(engine, request, common) for engine in (vllm, embedded)]
    assert a["message"]["content"] == b["message"]["content"]
    assert a["confidence"]["score"] == pytest.approx(b["confidence"]["score"], abs=0.005)


async def test_states_recovered_over_http_match_exact_ones(vllm, embedded):
    states = RecoveredStates(vllm, MODEL, load_output_embedding(MODEL))
    tapped = TappedStates(embedded, MODEL, await embedded.open_tap(MODEL, None), load_output_embedding(MODEL))
    token_ids = await vllm.tokenize(MODEL, BASE["messages"])
    recovered, exact = await states.state(token_ids), await tapped.state(token_ids)
    assert np.linalg.norm(recovered - exact) < 0.1 * np.linalg.norm(exact)


async def test_a_json_schema_passes_through(vllm):
    schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    choice = await first_choice(vllm, BASE | {"response_format": schema})
    assert json.loads(choice["message"]["content"])["city"] in ("Paris", "Rome")
    assert choice["confidence"]["score"] is not None


async def test_both_engines_score_a_supplied_answer_alike(vllm, embedded, common):
    request, scores = (
        {"messages": [*BASE["messages"], {"role": "assistant", "content": "It is Lyon 🙂."}]},
        [],
    )
    for engine in (vllm, embedded):
        async with serve(engine, common) as server, HttpClient(server.url) as client:
            scores.append((await client.call("confidence/score", request))["confidence"]["score"])
    assert scores[0] == pytest.approx(scores[1], abs=0.005)


async def test_a_tool_call_passes_through(vllm):
    tool = {"type": "function", "function": {"name": "look_up", "strict": True, "parameters": CITY}}
    request = BASE | {"tools": [tool], "tool_choice": tool, "max_tokens": 80, "confidence": {"fields": True}}
    choice = await first_choice(vllm, request)
    assert 0 < choice["confidence"]["fields"]["/0/city"] < 1
    [call] = choice["message"]["tool_calls"]
    assert call["function"]["name"] == "look_up"
    assert json.loads(call["function"]["arguments"])["city"] in ("Paris", "Rome")
    assert choice["confidence"]["reason"] == "out_of_scope"


async def test_top_logprobs_are_refused_because_this_vllm_does_garble_them(vllm, vllm_client):
    request = BASE | {"model": MODEL, "logprobs": True, "top_logprobs": 3, "ignore_eos": True}
    with pytest.raises(RequestError, match="top_logprobs"):
        await vllm.complete(request)
    direct = asyncio.create_task(vllm_client.call("chat/completions", request))
    while not direct.done():
        await vllm.read(MODEL, [1, 2, 3], [4, 5])
    entries = direct.result()["choices"][0]["logprobs"]["content"]
    assert any(len(entry["top_logprobs"]) < 3 for entry in entries)
