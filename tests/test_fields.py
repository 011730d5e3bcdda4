"""Scores for the leaves of JSON answers and of tool calls."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.grading import is_field_right, is_right
from credence.answers.json_leaves import leaves_of
from credence.answers.reply import Reply, ToolCall
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.scoring.generation import Generation
from credence.scoring.json_fields import find_fields
from questions.extraction import extraction_tasks
from support import chunks_of, scripted_api, user

ASK = {"messages": user("Who?"), "response_format": {"type": "json_object"}, "confidence": {"fields": True}}
SCALARS = st.none() | st.booleans() | st.integers() | st.text('a/~"{],: é', max_size=4)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a/~"{0', max_size=2), inner, max_size=3)
    ),
)


def answer_of(tokens, text="", **more):
    return Generation([1], [1] * len(tokens), [-1.0] * len(tokens), text, False, list(tokens), **more)


@given(st.lists(VALUES, min_size=1, max_size=3), st.sampled_from([None, 2]))
def test_each_leafs_tokens_spell_its_value(value, indent):
    text = json.dumps(value, indent=indent)
    leaves = find_fields(answer_of(text, text))
    assert {p: json.loads(text[leaf.first_token : leaf.tokens]) for p, leaf in leaves.items()} == leaves_of(
        value
    )


def test_pointers_are_escaped_and_tokens_may_straddle_values():
    tokens = ['{"a/b":', " [1", "2,", " null", '], "~":', " {}}"]
    leaves = find_fields(answer_of(tokens, "".join(tokens)))
    spans = {pointer: (leaf.first_token, leaf.tokens) for pointer, leaf in leaves.items()}
    assert spans == {"/a~1b/0": (1, 3), "/a~1b/1": (3, 4), "/~0": (5, 6)}


def test_arguments_are_found_after_the_reasoning_and_inside_their_wrappers():
    draft = 'Maybe {"x": 0}? I will call it twice to be sure.'
    text = f'<think>\n{draft}\n</think><call>{{"name": "f", "arguments": {{"x": 1}}}}</call>'
    text += '<call>{"x":2}<y>3</y>'
    calls = tuple(ToolCall("f", arguments) for arguments in ('{"x": 1}', '{"x": 2}', '{"y": 3}'))
    leaves = find_fields(answer_of(text, reasoning=draft, calls=calls))
    assert {p: leaf and text[leaf.first_token : leaf.tokens] for p, leaf in leaves.items()} == {
        "/0/x": "1",
        "/1/x": "2",
        "/2/y": None,
    }


def test_a_field_is_graded_alone_and_an_answer_by_all():
    [task] = extraction_tasks(1)
    wanted = json.loads(task.answers[0])
    first, *others = wanted
    spoilt = json.dumps(wanted | {first: "other"})
    grades = [
        is_field_right(task, leaf.pointer, leaf.value, Reply(spoilt))
        for leaf in find_fields(answer_of(spoilt, spoilt)).values()
    ]
    assert grades == [False] + [True] * len(others)
    assert is_right(task, json.dumps(wanted, indent=1))
    assert not is_right(task, spoilt)


@pytest.fixture
async def api(fake):
    fake.text = '{"name": "Ann", "pets": [null, 7]}'
    fake.belief = lambda text: {'"': 0.9, "l": 0.2, "7": None}.get(text[-1], 0.5)
    async with scripted_api(fake) as client:
        yield client


async def test_each_leaf_is_read_after_its_value_streamed_or_not(api):
    whole = (await api.call("chat/completions", ASK))["choices"][0]["confidence"]
    assert whole["fields"] == {"/name": 0.9, "/pets/0": 0.2, "/pets/1": None}
    assert (await chunks_of(api, ASK))[-1]["choices"][0]["confidence"] == whole


async def test_a_tool_calls_arguments_are_scored(api, fake):
    def as_call(reply):
        call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": fake.text}}
        reply["choices"][0]["message"] |= {"content": None, "tool_calls": [call]}
        return reply

    fake.spoil_chunk = as_call
    reply = await api.call(
        "chat/completions", ASK | {"response_format": None, "tools": [{"type": "function"}]}
    )
    assert reply["choices"][0]["confidence"]["fields"] == {
        "/0/name": 0.9,
        "/0/pets/0": 0.2,
        "/0/pets/1": None,
    }


async def test_no_fields_come_of_broken_json_or_a_withheld_answer(api, fake):
    withheld = await api.call(
        "chat/completions", ASK | {"confidence": {"fields": True, "abstain_below": 0.99}}
    )
    fake.text = '{"name": "Ann", "pe'
    for reply in (withheld, await api.call("chat/completions", ASK)):
        assert reply["choices"][0]["confidence"]["fields"] == {}
    with pytest.raises(RequestError, match="needs a JSON `response_format`"):
        await api.call("chat/completions", ASK | {"response_format": None})


async def test_a_real_model_follows_the_schema_and_each_field_is_scored(server):
    [task] = extraction_tasks(1, unseen=True)
    request = ASK | task.settings | {"messages": task.messages, "temperature": 0, "max_tokens": 128}
    async with HttpClient(server.url) as client:
        [choice] = (await client.call("chat/completions", request))["choices"]
    keys = json.loads(choice["message"]["content"]).keys()
    assert keys == json.loads(task.answers[0]).keys()
    assert list(choice["confidence"]["fields"]) == [f"/{key}" for key in keys]
    assert all(0 < score < 1 for score in choice["confidence"]["fields"].values())
    assert choice["confidence"]["calibrated"]
