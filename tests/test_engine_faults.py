"""The gateway in front of a scripted engine: odd streams, failed reads and outages."""

import asyncio
import json
import math
from contextlib import aclosing

import pytest

from credence.engines.http_client import HttpClient
from credence.errors import EngineError, RequestError, UnfitEngine
from credence.scoring import scorer
from credence.server import replica
from fake_vllm import LORA
from support import eventually, is_ready, serve, user

ASK = {"messages": user("Where?")}


@pytest.fixture
async def api(fake, monkeypatch):
    monkeypatch.setattr(replica, "POLL_SECONDS", 0.02)
    async with serve(fake.engine, [await fake.adapter()]) as server, HttpClient(server.url) as client:
        fake.reads.clear()
        yield client


async def whole(api, request=ASK):
    [choice] = (await api.call("chat/completions", request))["choices"]
    return choice["message"]["content"], choice["confidence"]


async def streamed(api, request=ASK):
    choices = [chunk["choices"][0] async for chunk in api.stream("chat/completions", request)]
    return "".join(choice["delta"].get("content", "") for choice in choices), choices[-1]["confidence"]


either_way = pytest.mark.parametrize("ask", [whole, streamed])


@pytest.mark.parametrize("tokens_a_chunk", [1, 5, 100])
async def test_text_and_score_do_not_depend_on_chunks(api, fake, tokens_a_chunk):
    fake.text, fake.tokens_a_chunk = "line\u2028break\x85 and 🙂\n\ndata: x", tokens_a_chunk
    text, confidence = await streamed(api)
    assert (text, confidence) == await whole(api)
    assert text == fake.text


@either_way
async def test_a_read_has_the_ids_and_salt_but_not_the_callers_settings(api, fake, ask):
    await ask(api, ASK | {"cache_salt": "mine", "temperature": 0.7, "logit_bias": {"5": 9}})
    [read] = fake.reads
    assert read["prompt"] == fake.encode("Where?" + fake.text)
    assert (read["cache_salt"], read["temperature"]) == ("mine", 0)
    assert "logit_bias" not in read


async def test_the_engine_gets_unknown_fields_and_none_of_ours(api, fake):
    extras = {"tools": [{"type": "function"}], "vendor": {"deep": [2**70, None]}}
    echoed = [{"role": "assistant", "content": "Hi", "name": "a", "confidence": {"score": 1}}]
    await api.call("chat/completions", {"messages": echoed, "confidence": False} | extras)
    assert fake.chats == [
        {"model": "fake", "messages": [{"role": "assistant", "content": "Hi", "name": "a"}]} | extras
    ]
    assert fake.reads == []


async def test_text_does_not_wait_for_the_score_and_hanging_up_cancels_the_read(api, fake):
    fake.reads_may_finish.clear()
    text = ""

    async def reading():
        return fake.open_reads == 1

    async def cancelled():
        return fake.open_reads == 0

    async with asyncio.timeout(10), aclosing(api.stream("chat/completions", ASK)) as chunks:
        while text != fake.text:
            text += (await anext(chunks))["choices"][0]["delta"]["content"]
        await eventually(reading)
    assert await eventually(cancelled)


@either_way
@pytest.mark.parametrize("value", [None, math.nan, -math.inf, -9999.0, "x"])
async def test_a_bad_read_gives_the_text_and_no_score(api, fake, ask, value):
    fake.spoil_read = lambda found: found | {next(iter(found)): value}
    text, confidence = await ask(api)
    assert text == fake.text
    assert (confidence["score"], confidence["calibrated"], confidence["reason"]) == (
        None,
        False,
        "read_failed",
    )


@either_way
@pytest.mark.parametrize("value", [None, -9999.0, math.nan])
async def test_a_bad_token_logprob_gives_no_score(api, fake, ask, value):
    fake.token_logprob = value
    text, confidence = await ask(api)
    assert (text, confidence["score"], confidence["reason"]) == (fake.text, None, "read_failed")


@either_way
async def test_text_without_its_tokens_gets_no_score(api, fake, ask):
    def without_the_city(chunk):
        for choice in chunk["choices"]:
            entries = choice["logprobs"]["content"]
            kept = [index for index, entry in enumerate(entries) if entry["token"] not in "Par"]
            choice["token_ids"], entries[:] = (
                [choice["token_ids"][i] for i in kept],
                [entries[i] for i in kept],
            )
        return chunk

    fake.spoil_chunk = without_the_city
    text, confidence = await ask(api)
    assert (text, confidence["reason"]) == (fake.text, "read_failed")


@either_way
async def test_too_few_choices_are_an_error(api, fake, ask):
    fake.spoil_chunk = lambda chunk: chunk | {"choices": [c for c in chunk["choices"] if c["index"] == 0]}
    with pytest.raises(EngineError, match="before the answer was finished"):
        await ask(api, ASK | {"n": 2})


async def test_a_read_has_a_deadline(api, fake, monkeypatch):
    monkeypatch.setattr(scorer, "READ_DEADLINE_SECONDS", 0.05)
    fake.reads_may_finish.clear()
    assert (await whole(api))[1]["reason"] == "read_failed"


async def test_an_answer_that_fills_the_context_is_read_one_token_early(fake):
    fake.context_length, fake.finish_reason = len("Where?" + fake.text), "length"
    async with serve(fake.engine, [await fake.adapter()]) as server, HttpClient(server.url) as api:
        _, confidence = await whole(api)
    assert len(fake.reads[-1]["prompt"]) == fake.context_length - 1
    assert confidence["reason"] == "truncated"


async def test_an_image_or_an_empty_answer_gets_no_score(api, fake):
    _, pictured = await whole(
        api, {"messages": user([{"type": "image_url", "image_url": {"url": "data:,"}}])}
    )
    fake.text = ""
    _, empty = await whole(api)
    assert [(c["score"], c["reason"]) for c in (pictured, empty)] == [(None, "out_of_scope")] * 2


async def test_a_prompt_far_longer_than_any_fitted_is_out_of_scope(api):
    assert (await whole(api))[1]["calibrated"]
    assert (await whole(api, {"messages": user("x" * 1900)}))[1]["reason"] == "out_of_scope"


@pytest.mark.parametrize("stream", [False, True])
async def test_hidden_reasoning_is_read_but_never_shown(api, fake, stream):
    fake.reasoning = "§§§"
    request = ASK | {"include_reasoning": False, "logprobs": True, "return_token_ids": True}
    if stream:
        reply = [chunk async for chunk in api.stream("chat/completions", request)]
    else:
        reply = await api.call("chat/completions", request)
    assert fake.chats[0]["include_reasoning"] is True
    assert fake.reads[0]["prompt"] == fake.encode("Where?§§§" + fake.text)
    assert "§" not in json.dumps(reply, ensure_ascii=False)
    assert "token_ids" not in json.dumps(reply)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"last_event": b""}, "closed the stream"),
        ({"last_event": b"data: garbage\n\n"}, "JSON"),
        ({"last_event": b'data: {"error": {"message": "out of memory"}}\n\n'}, "out of memory"),
        ({"finish_reason": None}, "before the answer was finished"),
        ({"finish_reason": "abort"}, "gave up"),
    ],
)
async def test_a_broken_stream_ends_in_an_error(api, fake, fault, cause):
    vars(fake).update(fault)
    with pytest.raises(EngineError, match=cause):
        await streamed(api)


@either_way
async def test_a_connection_dropped_before_any_reply_is_tried_again(api, fake, ask):
    fake.drop_next_chat = True
    assert (await ask(api))[0] == fake.text


@pytest.mark.parametrize("garbles", [False, True])
async def test_top_logprobs_are_refused_only_where_reads_garble_them(fake, garbles):
    fake.garbles_top_logprobs = garbles
    async with serve(fake.engine) as server, HttpClient(server.url) as api:
        asking = api.call("chat/completions", ASK | {"logprobs": True, "top_logprobs": 2})
        if garbles:
            with pytest.raises(RequestError, match="top_logprobs"):
                await asking
        else:
            assert (await asking)["choices"][0]["logprobs"]["content"]


async def test_an_engine_that_would_answer_under_our_lora_is_refused(fake, tmp_path):
    fake.lora_enabled = fake.lora_leaks = True
    with pytest.raises(UnfitEngine, match="--max-loras"):
        await fake.engine.require_lora(LORA, tmp_path)
    fake.lora_leaks = False
    await fake.engine.require_lora(LORA, tmp_path)


async def test_an_engine_that_returns_with_other_weights_gets_no_traffic(api, fake, caplog):
    async def is_down():
        return not await is_ready(api)

    async def canaries_failed():
        return "canaries" in caplog.text

    fake.up = False
    await eventually(is_down)
    fake.weights, fake.up = 1, True
    await eventually(canaries_failed)
    with pytest.raises(EngineError, match="has not passed its checks"):
        await whole(api)
    assert fake.chats == []
    fake.weights = 0
    await eventually(lambda: is_ready(api))
    assert (await whole(api))[1]["calibrated"]


@either_way
@pytest.mark.parametrize(
    "spoil",
    [
        lambda chunk: {},
        lambda chunk: chunk | {"choices": [7]},
        lambda chunk: chunk | {"choices": [{"index": 0, "delta": {"content": 7}, "message": {"content": 7}}]},
        lambda chunk: chunk | {"created": math.nan},
        lambda chunk: [chunk],
        lambda chunk: chunk | {"choices": []},
        lambda chunk: chunk | {"choices": [c | {"finish_reason": None} for c in chunk["choices"]]},
        lambda chunk: chunk | {"choices": [c | {"index": 1} for c in chunk["choices"]]},
        lambda chunk: chunk | {"choices": [c | {"token_ids": "12"} for c in chunk["choices"]]},
        lambda chunk: (
            chunk | {"choices": [c | {"logprobs": {"content": [{"token": 5}]}} for c in chunk["choices"]]}
        ),
        lambda chunk: chunk | {"prompt_token_ids": {}},
        lambda chunk: chunk | {"usage": {"prompt_tokens": "many"}},
    ],
)
async def test_garbage_is_a_clean_error_and_the_next_request_is_served(api, fake, ask, spoil):
    fake.spoil_chunk = spoil
    with pytest.raises(EngineError, match="The engine") as failure:
        await ask(api)
    assert "The server failed. Its log" not in str(failure.value)
    fake.spoil_chunk = lambda chunk: chunk
    assert (await ask(api))[1]["calibrated"]
