"""The work and the memory that one request can cause. benchmarks/stalls.py times them."""

import asyncio
import json
import tracemalloc
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credence import concurrency
from credence.adapter import scope
from credence.engines import http_client
from credence.errors import RequestError
from credence.memo import request_memo
from credence.server.json_size import ValueCounter
from credence.server.schemas import ChatRequest, parse_request
from support import scripted_api, user

KEYS = {str(number): "bad" for number in range(10_000)}


@contextmanager
def taking_at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": user([1] * 50_000)},
        {"messages": user([{"type": "text", "text": "a"}] * 5000)},
        {"messages": user("a") * 5000},
        {"messages": [1] * 10_000},
        {"logit_bias": KEYS},
        {"confidence": {"lookahead": KEYS}},
        {"stop": [1] * 50_000},
        KEYS,
    ],
)
async def test_parsing_takes_under_twenty_times_the_body(fields):
    body = json.dumps({"messages": user("Hi")} | fields).encode()
    with taking_at_most(20 * len(body)), suppress(RequestError):
        (await parse_request(body, ChatRequest)).for_engine("model")


@settings(max_examples=40)
@given(st.lists(st.text('\\",:[{a')), st.integers(1, 9))
def test_values_are_counted_outside_strings_wherever_the_parts_break(texts, step):
    body, counter = json.dumps([*texts, {"a": 1}]).encode(), ValueCounter()
    for start in range(0, len(body), step):
        counter.feed(body[start : start + step])
    assert (counter._containers, counter._separators) == (2, len(texts) + 1)


async def test_the_limits_refuse_many_values_and_not_a_text_that_looks_like_them(fake):
    async with scripted_api(fake) as client:
        for fields, cause in [
            ({"vendor": [1] * 200_000}, "200,000 JSON keys and values"),
            ({"vendor": [10**4000] * 10 + [1] * 199_000}, "200,000 JSON keys and values"),
            ({"vendor": ["\n" * 40_000] + [1] * 199_000}, "200,000 JSON keys and values"),
            ({"vendor": [[]] * 20_000}, "arrays and objects"),
            ({"logit_bias": dict.fromkeys(KEYS, 1), "n": 16}, "`logit_bias` times"),
            ({"vllm_xargs": KEYS}, "over 8 KiB"),
            ({"x" * 129: 1}, "128 characters"),
        ]:
            with pytest.raises(RequestError, match=cause):
                await client.call("chat/completions", {"messages": user("Hi")} | fields)
        text = json.dumps([{"a": "b"}] * 100_000)
        await client.call("chat/completions", {"messages": user("Hi"), "vendor": text})
    assert fake.chats[0]["vendor"] == text


def test_samples_share_the_json_of_their_request():
    request = {"messages": user("x" * 100_000)}
    with request_memo(), taking_at_most(300_000):
        bodies = [http_client._encoded(request | {"seed": seed}) for seed in range(64)]
    assert json.loads(b"".join(bodies[7])) == request | {"seed": 7}


async def test_a_requests_tasks_let_others_run_between_them(monkeypatch):
    done = []  # each costs 15 ms
    monkeypatch.setattr(concurrency, "time", SimpleNamespace(thread_time=lambda: 0.015 * len(done)))

    async def score():
        await concurrency.give_way()
        done.append("score")

    with request_memo():
        scores = asyncio.gather(*(score() for _ in range(10)))
        await asyncio.sleep(0)
        assert len(done) == 2
        await scores


async def test_a_requests_tools_are_digested_once_for_all_its_scores(fake, monkeypatch):
    digested = []
    monkeypatch.setattr(scope, "digest", lambda text, length: digested.append(text) or "digest")
    async with scripted_api(fake) as client:
        for _ in range(2):
            await client.call("chat/completions", {"messages": user("Hi"), "n": 4, "tools": [{}]})
    assert len(digested) == 2
