"""POST /v1/responses and /v1/completions."""

import json

import pytest

from credence.engines.vllm.replies import text_completion
from credence.errors import EngineError, RequestError
from fake_vllm import with_a_call
from support import MODEL, response_events, scripted_api, user

QUESTION = "What is the capital of France?"


async def test_a_response_is_the_chats_answer_with_its_score_whole_or_streamed(client):
    asked = {"model": MODEL, "temperature": 0}
    [choice] = (await client.chat.completions.create(messages=user(QUESTION), **asked)).choices
    whole = await client.responses.create(input=QUESTION, **asked)
    async with client.responses.stream(input=user(QUESTION), **asked) as stream:
        pieces = [event.delta async for event in stream if event.type == "response.output_text.delta"]
        streamed = await stream.get_final_response()
    assert "".join(pieces) == choice.message.content
    for response in (whole, streamed):
        assert (response.status, response.output_text) == ("completed", choice.message.content)
        assert response.confidence["score"] == pytest.approx(choice.confidence["score"], abs=0.02)
        assert response.usage.output_tokens > 1


async def test_a_schema_holds_and_a_token_limit_is_reported(client):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    text = {
        "format": {"type": "json_schema", "name": "a", "schema": schema | {"additionalProperties": False}}
    }
    asked = {"model": MODEL, "input": QUESTION, "temperature": 0}
    response = await client.responses.create(text=text, extra_body={"confidence": {"fields": True}}, **asked)
    assert json.loads(response.output_text) == {"city": "Paris"}
    assert list(response.confidence["fields"]) == ["/city"]
    cut = await client.responses.create(max_output_tokens=2, **asked)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


async def test_a_conversation_with_tools_becomes_the_chat_that_it_stands_for(fake):
    fake.spoil_chunk, fake.reasoning = with_a_call, "Hm."
    request = {
        "instructions": "Be brief.",
        "input": user("Hi"),
        "store": True,
        "metadata": {"n": 10**20},
        "reasoning": {"effort": "low"},
    }
    request |= {
        "tools": [{"type": "function", "name": "look"}],
        "tool_choice": {"type": "function", "name": "look"},
    }
    async with scripted_api(fake) as client:
        first = await client.call("responses", request)
        result = {"type": "function_call_output", "call_id": "call_1", "output": "A cat."}
        await client.call("responses", request | {"input": [*user("Hi"), *first["output"], result]})
    assert [item["type"] for item in first["output"]] == ["reasoning", "message", "function_call"]
    assert first["store"] is False
    function = {"type": "function", "function": {"name": "look"}}
    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
    assert (
        fake.chats[-1].items()
        >= {"tools": [function], "tool_choice": function, "reasoning_effort": "low"}.items()
    )
    assert fake.chats[-1]["messages"] == [
        {"role": "system", "content": "Be brief."},
        *user("Hi"),
        {"role": "assistant", "content": [{"type": "text", "text": fake.text}], "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "A cat."},
    ]


async def test_segments_stream_and_a_withheld_answer_is_a_refusal(either_signal):
    either_signal.text = "A secret.\n\nAnother."
    async with scripted_api(either_signal) as client:
        events = await response_events(client.base_url, {"input": "Hi"})
        withheld = await response_events(
            client.base_url, {"input": "Hi", "confidence": {"abstain_below": 0.9}}
        )
        unscored = await client.call("responses", {"input": "Hi", "confidence": False})
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [s["end"] for e in events for s in e.get("confidence", {}).get("segments", ())] == [11, 19]
    assert "secret" not in json.dumps(withheld)
    assert withheld[-1]["response"]["output"][0]["content"][0]["type"] == "refusal"
    assert withheld[-1]["response"]["confidence"]["abstained"]
    assert "confidence" not in unscored


@pytest.mark.parametrize(
    ("route", "fields", "cause"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "stores no conversations"),
        ("responses", {"conversation": "conv_1"}, "stores no conversations"),
        ("responses", {"input": [{"type": "item_reference", "id": "msg_1"}]}, "stores no conversations"),
        ("responses", {"input": []}, "list of items"),
        ("responses", {"input": [{"role": "user", "content": 7}]}, "input.0"),
        ("responses", {"tools": [{"type": "web_search"}]}, "No tool is built in"),
        ("responses", {"text": {"format": {"type": "json_schema"}}}, "text.format"),
        ("responses", {"max_tokens": 5}, "max_output_tokens"),
        ("responses", {"confidence": {"abstain": 1}}, "confidence.abstain"),
        ("responses", {"abstain_below": 0.5}, "would be ignored"),
        ("completions", {"prompt": ""}, "none of them empty"),
        ("completions", {"prompt": [[1], [-1]]}, "token ids"),
        ("completions", {"prompt": ["a"] * 200, "n": 2}, "at most 256"),
        ("completions", {"confidence": {"abstain_below": 0.5}}, "gives no score"),
        ("completions", {"vllm_xargs": {"credence_tap": "raw:20"}}, "credence_tap"),
    ],
)
async def test_what_cannot_be_done_is_refused_with_its_cause(fake, route, fields, cause):
    async with scripted_api(fake) as client:
        with pytest.raises(RequestError, match=cause):
            await client.call(route, {"input" if route == "responses" else "prompt": "Hi"} | fields)
    assert not fake.chats


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI's client says so of the route
async def test_a_plain_completion_takes_texts_or_ids_whole_or_streamed(client, engine):
    prompts, asked = (
        ["One, two, three,", "The capital of France is"],
        {"model": MODEL, "temperature": 0, "max_tokens": 3},
    )
    whole = await client.completions.create(prompt=prompts, n=2, logprobs=0, **asked)
    texts = [choice.text for choice in sorted(whole.choices, key=lambda choice: choice.index)]
    assert [text.split()[0].strip(",.") for text in texts] == ["four", "four", "Paris", "Paris"]
    assert "".join(whole.choices[0].logprobs.tokens) == texts[0]
    assert whole.usage.completion_tokens == 12
    ids = await engine.tokenize(MODEL, prompts[1])
    chunks = [c async for c in await client.completions.create(prompt=ids, stream=True, **asked)]
    assert "".join(chunk.choices[0].text for chunk in chunks) == texts[2]
    echoed = await client.completions.create(prompt=prompts[1], echo=True, **asked)
    assert echoed.choices[0].text == prompts[1] + texts[2]


async def test_a_plain_completion_cannot_bring_down_a_vllm_with_loras(fake):
    fake.lora_enabled = True
    async with scripted_api(fake) as client:
        with pytest.raises(RequestError, match="prompt_logprobs"):
            await client.call("completions", {"prompt": "Hi", "echo": True, "logprobs": 0})


def test_a_plain_completion_whose_usage_lacks_its_counts_is_the_engines_fault():
    assert text_completion({"choices": [], "usage": None}) == {"choices": []}
    with pytest.raises(EngineError, match="counts of tokens"):
        text_completion({"choices": [], "usage": {"total_tokens": 3}})
