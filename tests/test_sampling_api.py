"""The routes that draw many samples: on a scripted engine, and then on each real one."""

import json
import math

import pytest
from openai import AsyncStream
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from credence.adapter.calibration import SampleScope, ScaFit, VoteFit
from credence.adapter.readout import Logistic
from credence.engines.deltas import Delta, joined
from credence.engines.http_client import HttpClient
from credence.errors import EngineError, RequestError
from support import MODEL, chunks_of, eventually, scripted_api, text_of, user

ASK = {"messages": user("How many?"), "seed": 0}
VOTE, EARLY, SCA = "tts/self-consistency", "tts/early-stop", "confidence/sca"
BELIEFS = {"7": 0.2, "It is 7.": 0.3, "9": 0.65, "4": 0.01, "5": 0.9, "Hm.\n\n": 0.02}
SCOPE = SampleScope(max_samples=8, min_temperature=0.6, max_temperature=1)
# An answer's odds are its mean odds times its count squared. Hope is (1 - its chance) times the mean score.
PARTS = {
    "votes": VoteFit(
        scope=SCOPE,
        right=Logistic(weights=[1, 0, 2] + [0] * 8, bias=0),
        expected_gain=Logistic(weights=[0, 1, 0, 1, 0, 0, 0, 0], bias=0),
        least_gain=0.09,
    ),
    "sca": ScaFit(scope=SCOPE, right=Logistic(weights=[0] * 9, bias=math.log(3))),
}


@pytest.fixture
async def api(fake, either_signal):
    fake.belief = lambda text: BELIEFS.get(text.removeprefix("How many?"), 0.5)
    async with scripted_api(fake, PARTS) as client:
        yield client


async def draw(api, fake, route, texts, **fields):
    fake.texts = dict(enumerate(texts))
    return await api.call(route, ASK | {"max_samples": len(texts)} | fields)


def content(reply):
    return reply["choices"][0]["message"]["content"]


async def test_scores_outweigh_a_majority_and_usage_counts_every_sample(api, fake):
    reply = await draw(api, fake, VOTE, ["7", "It is 7.", "9"])
    assert content(reply) == "9"
    assert reply["tts"] == {
        "samples_used": 3,
        "samples_failed": 0,
        "stop_reason": "max_samples",
        "clusters": [
            {"answer": "9", "count": 1, "weight": 0.65, "chosen": True},
            {"answer": "It is 7.", "count": 2, "weight": 0.5, "chosen": False},
        ],
        "samples": [
            {"answer": a, "score": s, "calibrated": True, "cluster": c}
            for a, s, c in (("7", 0.2, 1), ("It is 7.", 0.3, 1), ("9", 0.65, 0))
        ],
    }
    assert reply["usage"] == {"prompt_tokens": 9, "completion_tokens": 13, "total_tokens": 22}
    assert not {"max_samples", "n"} & fake.chats[0].keys()


async def test_the_confidence_is_the_votes_and_not_the_samples(api, fake):
    confidence = (await draw(api, fake, VOTE, ["7", "7", "4"]))["choices"][0]["confidence"]
    assert (confidence["score"], confidence["calibrated"]) == (0.5, True)


@pytest.mark.parametrize("change", [{"max_samples": 9}, {"temperature": 0.2}, {"top_k": 1}, {"top_p": 0.5}])
async def test_a_vote_unlike_those_fitted_is_not_calibrated(api, fake, change):
    fake.text = "7"
    assert (await draw(api, fake, VOTE, ["7", "7"], **change))["choices"][0]["confidence"][
        "reason"
    ] == "out_of_scope"


async def test_greedy_samples_do_not_vouch_for_each_other(api, fake):
    reply = await draw(api, fake, VOTE, ["7", "7", "7"], temperature=0)
    assert (reply["tts"]["samples_used"], reply["choices"][0]["confidence"]["score"]) == (1, 0.2)


@pytest.mark.parametrize(
    ("texts", "fields", "answer", "used", "reason"),
    [
        (["7", "9", "5"], {"threshold": 0.6}, "9", 2, "threshold"),
        (["7", "7", "4"], {"threshold": 0.6}, "7", 3, "max_samples"),
        (["5", "9", "9"], {"temperature": 1}, "5", 1, "confident"),
        (["9", "9", "5"], {"temperature": 1}, "9", 2, "confident"),
        (["4", "5", "5"], {"temperature": 1}, "4", 1, "hopeless"),
    ],
)
async def test_early_stop(api, fake, texts, fields, answer, used, reason):
    reply = await draw(api, fake, EARLY, texts, **fields)
    assert (content(reply), reply["tts"]["samples_used"], reply["tts"]["stop_reason"]) == (
        answer,
        used,
        reason,
    )
    first = 1 if "threshold" in fields else 0  # only the fitted rule opens with the greedy answer
    assert [chat.get("temperature") for chat in fake.chats] == [
        first,
        *[1] * (used - 1),
    ]


async def test_a_wave_is_cancelled_once_the_answer_is_settled_and_its_tokens_count(api, fake):
    fake.pause = 0.01
    reply = await draw(api, fake, EARLY, ["5", *["1" * 5000] * 4], threshold=0.8, wave_size=3)

    async def idle():
        return fake.open_streams == 0

    await eventually(idle)
    assert (content(reply), reply["tts"]["samples_used"], len(fake.chats)) == ("5", 1, 3)
    assert 2 < reply["usage"]["completion_tokens"] <= fake.tokens_sent < 1000


@pytest.mark.parametrize("route", [VOTE, EARLY, SCA])
async def test_a_failed_sample_is_passed_over_unless_all_fail(api, fake, route):
    reply = await draw(api, fake, route, [None, "9"])
    assert [cluster["answer"] for cluster in reply.get("tts", reply)["clusters"]] == ["9"]
    with pytest.raises(EngineError):
        await draw(api, fake, route, [None, None])


async def test_without_any_score_the_text_still_arrives(api, fake):
    fake.belief = lambda text: None
    [choice] = (await draw(api, fake, VOTE, ["7", "9"]))["choices"]
    assert (choice["message"]["content"], choice["confidence"]["score"]) == ("7", None)


async def test_a_sample_that_collapses_is_dropped(api, fake):
    fake.pause = 0.005
    reply = await draw(api, fake, VOTE, ["Hm.\n\n" + "1" * 5000, "4"], confidence={"stop_below": 0.1})
    assert (content(reply), reply["tts"]["samples_used"], len(reply["tts"]["clusters"])) == ("4", 2, 1)
    assert reply["usage"]["completion_tokens"] < 1000


async def test_each_of_n_choices_is_a_vote_of_its_own(api, fake):
    reply = await draw(api, fake, VOTE, ["7", "9", "5", "4"], n=2, max_samples=2)
    assert [(c["message"]["content"], c["tts"]["samples_used"]) for c in reply["choices"]] == [
        ("9", 2),
        ("5", 2),
    ]


async def test_a_stream_tells_its_progress_and_ends_as_the_whole_reply_does(api, fake):
    whole = await draw(api, fake, VOTE, ["7", "It is 7.", "9"])
    *chunks, last = await chunks_of(
        api, ASK | {"max_samples": 3, "stream_options": {"include_usage": True}}, VOTE
    )
    assert [chunk["tts"]["samples_used"] for chunk in chunks if "tts" in chunk] == [1, 2, 3, 3]
    assert (text_of(chunks), chunks[-1]["tts"], last["usage"]) == ("9", whole["tts"], whole["usage"])
    assert chunks[-1]["choices"][0]["confidence"] == whole["choices"][0]["confidence"]


async def test_sca_adds_up_distinct_sequences(api, fake):
    fake.token_logprob = -1
    reply = await draw(api, fake, SCA, ["It is 7.", "9", "9", "7"])
    short, long = math.exp(-2), math.exp(-9)
    assert reply["clusters"] == [
        {"answer": "7", "count": 2, "mass": pytest.approx(short + long)},
        {"answer": "9", "count": 2, "mass": pytest.approx(short)},
    ]
    assert reply["mass"] == pytest.approx(2 * short + long)
    assert reply["baselines"] == pytest.approx(
        {"consistency": 0.5, "semantic_entropy": math.log(2), "perplexity": math.e}
    )
    assert [reply["confidence"][key] for key in ("score", "method", "calibrated")] == [0.75, "sca", True]
    trimmed = await draw(api, fake, SCA, ["It is 7.", "9", "9", "7"], tau=short + long / 2)
    assert (trimmed["mass"], trimmed["confidence"]["calibrated"]) == (pytest.approx(short + long), False)


@pytest.mark.parametrize(
    ("route", "fields", "cause"),
    [
        (VOTE, {"max_samples": 65}, "`max_samples`"),
        (VOTE, {"max_samples": 0}, "`max_samples`"),
        (EARLY, {"max_samples": 64, "n": 5}, "limit is 256"),
        (EARLY, {"max_samples": 13, "confidence": {"lookahead": {"depth": 2}}}, "limit is 256"),
        (VOTE, {"max_samples": 64, "max_tokens": 70000}, "Set `max_tokens` to 65,536 or less"),
        (EARLY, {"threshold": 1.5}, "`threshold`"),
        (VOTE, {"threshold": 0.5}, "`threshold`"),
        (VOTE, {"confidence": False}, "cannot be false"),
        (SCA, {"confidence": {"stop_below": 0.1}}, "whole samples"),
        (VOTE, {"max_samples": 64, "user": "x" * 2**23}, "times its 64 sequences"),
        (SCA, {"stream": True}, "`stream`"),
        (SCA, {"confidence": {"max_error": 0.2}}, "no evidence"),
    ],
)
async def test_a_quick_refusal(api, fake, route, fields, cause):
    with pytest.raises(RequestError, match=cause):
        await api.call(route, ASK | fields)
    assert fake.chats == []


def test_the_pieces_of_tool_calls_join():
    def part(index, **call):
        return Delta(0, tool_calls=[{"index": index} | call])

    first, second = joined(
        [
            part(0, id="a", type="function", function={"name": "f", "arguments": '{"x"'}),
            part(1, id="b", type="function", function={"name": "g", "arguments": "{}"}),
            part(0, id=None, type="function", function={"name": None, "arguments": ": 1}"}),
        ]
    ).tool_calls
    function = {"name": "f", "arguments": json.dumps({"x": 1})}
    assert first == {"index": 0, "id": "a", "type": "function", "function": function}
    assert second["id"] == "b"


SUM = {"model": MODEL, "messages": user("What is 2 + 3?"), "seed": 1, "max_tokens": 20, "temperature": 1}


async def test_a_real_vote_is_among_the_choices_of_the_same_seed(server):
    async with HttpClient(server.url) as client:
        chat = await client.call("chat/completions", SUM | {"n": 4})
        vote = await client.call(VOTE, SUM | {"max_samples": 4})
        sca = await client.call(SCA, SUM | {"max_samples": 4})
    assert content(vote) in [choice["message"]["content"] for choice in chat["choices"]]
    assert vote["usage"]["total_tokens"] == sca["usage"]["total_tokens"] == chat["usage"]["total_tokens"]
    assert sum(cluster["count"] for cluster in vote["tts"]["clusters"]) == 4
    assert 0 < sca["mass"] <= 1
    assert 0 < sca["confidence"]["score"] < 1


async def test_the_official_client_streams_an_early_stop(client):
    body = SUM | {"messages": user("What is the capital of France?"), "stream": True}
    stream = await client.post(
        f"/{EARLY}", body=body, cast_to=object, stream=True, stream_cls=AsyncStream[ChatCompletionChunk]
    )
    state = ChatCompletionStreamState()
    async for chunk in stream:
        state.handle_chunk(chunk)
    message = state.current_completion_snapshot.choices[0].message
    assert (message.role, "Paris" in message.content) == ("assistant", True)
    assert message.tts["samples_used"] >= 1
    assert 0 < message.confidence["score"] < 1
