"""Requests that are refused, in OpenAI's shape and before the engine sees them."""

import json

import pytest

from credence.server import admission
from support import serve, user


def body(**fields):
    return json.dumps({"messages": user("Hi")} | fields)


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        ("", 400, "not valid JSON"),
        ('{"messages": [', 400, "not valid JSON"),
        (b"\xff\xfe", 400, "not valid JSON"),
        ("[" * 10_000, 400, "recursion limit"),
        (body(messages=user("\ud800")), 400, "not valid JSON"),
        (body(temperature=float("nan")), 400, "not valid JSON"),
        ("[]", 400, "JSON object"),
        ("{}", 400, "`messages`"),
        (body(messages=user("a") * 10_001), 400, "at most 10000"),
        (body(messages=[]), 400, "`messages`"),
        (body(messages=[{"role": "wizard", "content": "Hi"}]), 400, "`messages.0.role`"),
        (body(messages=[{"role": "user"}]), 400, "needs `content`"),
        (body(temperature=2.1), 400, "`temperature`"),
        (body(temperature="hot"), 400, "`temperature`"),
        (body(top_p=-0.1), 400, "`top_p`"),
        (body(n=129), 400, "`n`"),
        (body(max_tokens=0), 400, "`max_tokens`"),
        (body(stop=""), 400, "`stop.0`"),
        (body(top_logprobs=2), 400, "needs `logprobs`"),
        (body(stream_options={"include_usage": True}), 400, "needs `stream`"),
        (body(confidence="yes"), 400, "`confidence`"),
        (body(confidence={"abstain_bellow": 0.5}), 400, "`confidence.abstain_bellow`"),
        (body(confidence={"segments": "word"}), 400, "`confidence.segments"),
        (body(confidence={"lookahead": {"width": 5}}), 400, "`confidence.lookahead.width`"),
        (body(confidence={"lookahead": {"depth": 3}}), 400, "`confidence.lookahead.depth`"),
        (body(confidence={"stop_below": 0.5, "segments": "none"}), 400, "act on segments"),
        (body(confidence={"stop_below": 0.5}), 400, "needs an adapter"),
        (body(confidence={"abstain_below": 0.5}), 400, "has no adapter"),
        (body(confidence={"max_error": 0}), 400, "`confidence.max_error`"),
        (body(confidence={"lookahead": {}}, n=52), 400, "is 260, and the limit is 256"),
        (body(model="gpt-4"), 404, "`gpt-4` does not exist"),
        (body(model="gpt-4", stream=True), 404, "This server has: fake"),
    ],
    ids=lambda value: str(value)[-30:],
)
async def test_names_the_cause(http, fake, data, status, cause):
    async with (
        serve(fake.engine) as server,
        http.post(f"{server.url}/chat/completions", data=data) as response,
    ):
        error = (await response.json())["error"]
    assert (response.status, error["type"]) == (status, "invalid_request_error")
    assert cause in error["message"]
    assert fake.chats == []


async def test_a_body_over_the_limit(http, fake, monkeypatch):
    monkeypatch.setattr(admission, "MAX_BODY_BYTES", 100)
    async with serve(fake.engine) as server:
        response = await http.post(f"{server.url}/chat/completions", data=body(user="x" * 100))
    assert response.status == 413


async def test_an_unknown_route(http, fake):
    async with serve(fake.engine) as server, http.post(f"{server.url}/embeddings") as response:
        assert response.status == 404
        assert "POST /v1/embeddings" in (await response.json())["error"]["message"]


async def test_the_api_description_shows_the_request_and_not_the_key(http, fake):
    async with serve(fake.engine, api_keys=("secret",)) as server:
        text = await (await http.get(server.url.replace("/v1", "/openapi.json"))).text()
    assert "confidence" in json.loads(text)["components"]["schemas"]["ChatRequest"]["properties"]
    assert "secret" not in text
