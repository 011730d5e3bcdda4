"""Segment scores, look-ahead and `stop_below`: on a scripted engine, and then on each real one."""

import asyncio
from contextlib import aclosing

import pytest

from credence.adapter.format import load_adapter
from credence.adapter.scope import settings_of
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.scoring.lookahead import revised_scores
from credence.settings import STRATEGIES
from credence.shipped import ADAPTERS
from support import MODEL, chunks_of, eventually, scripted_api, serve, text_of, user

ASK = {"messages": user("Where?")}
STEPS = "Good 🙂.\n\nBad.\n\n" + " ".join(map(str, range(40))) + " and more. " + "\n\nEnd."
BELIEFS = {"🙂.": 0.8, "Bad.": 0.2, "more.": 0.4, "End.": 0.6, "Rome.": 0.9, "length.": 0.1, "Where?": 0.7}
reads_alone = pytest.mark.parametrize("either_signal", ["read"], indirect=True)


def asking(**options):
    return ASK | {"confidence": options}


def column(confidence, name="score"):
    return [segment[name] for segment in confidence["segments"]]


@pytest.fixture
async def api(fake, either_signal):
    fake.text = STEPS
    fake.belief = lambda text: next((p for end, p in BELIEFS.items() if text.rstrip().endswith(end)), 0.5)
    async with scripted_api(fake) as client:
        yield client


async def confidence_of(api, request):
    return (await api.call("chat/completions", request))["choices"][0]["confidence"]


async def test_segments_tile_the_content_and_are_revised_from_the_end(api):
    confidence = await confidence_of(api, ASK)
    spans = zip(column(confidence, "start"), column(confidence, "end"), strict=True)
    assert [STEPS[start:end] for start, end in spans] == [
        *(p + "\n\n" for p in STEPS.split("\n\n")[:3]),
        "End.",
    ]
    assert column(confidence) == [0.8, 0.2, 0.4, 0.6]
    assert column(confidence, "revised_score") == pytest.approx([0.5469, 0.4625, 0.55, 0.6])
    assert confidence["score"] == 0.6


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("tokens_a_chunk", [1, 7, 1000])
async def test_a_stream_reports_each_segment_once_and_in_order(api, fake, strategy, tokens_a_chunk):
    fake.tokens_a_chunk = tokens_a_chunk
    *parts, ending = [chunk["choices"][0] for chunk in await chunks_of(api, asking(segments=strategy))]
    whole = await confidence_of(api, asking(segments=strategy))
    assert ending["confidence"] == whole
    reported = [segment for part in parts for segment in part.get("confidence", {}).get("segments", [])]
    assert len(reported) > 3
    assert reported == [{k: v for k, v in s.items() if k != "revised_score"} for s in whole["segments"]]


@reads_alone
async def test_a_score_comes_while_text_streams_and_text_never_waits_for_one(api, fake):
    fake.pause = 0.005
    parts = [chunk["choices"][0] for chunk in await chunks_of(api, ASK)]
    first_score = next(index for index, part in enumerate(parts) if "confidence" in part)
    assert any(part["delta"].get("content") for part in parts[first_score:])

    fake.pause, text = 0, ""
    fake.reads_may_finish.clear()
    async with asyncio.timeout(10), aclosing(api.stream("chat/completions", ASK)) as chunks:
        while text != STEPS:
            text += text_of([await anext(chunks)])

    async def reads_are_cancelled():
        return fake.open_reads == 0

    assert await eventually(reads_are_cancelled)


@reads_alone
async def test_a_failed_read_leaves_one_segment_without_a_score_and_stops_nothing(api, fake):
    fake.belief = lambda text: None if text.endswith("Bad.\n\n") else 0.6
    confidence = await confidence_of(api, asking(stop_below=0.5))
    assert column(confidence) == column(confidence, "revised_score") == [0.6, None, 0.6, 0.6]
    assert column(confidence, "calibrated") == [True, False, True, True]
    assert not confidence["stopped"]


async def test_segments_of_a_request_out_of_scope_say_so(api):
    assert column(await confidence_of(api, ASK | {"temperature": 2}), "calibrated") == [False] * 4


@reads_alone
async def test_without_segments_there_is_one_read(api, fake):
    assert (await confidence_of(api, asking(segments="none")))["segments"] == []
    assert len(fake.reads) == 1


async def test_a_model_without_an_adapter_ranks_its_segments(fake):
    fake.text = STEPS
    async with serve(fake.engine) as server, HttpClient(server.url) as client:
        confidence = await confidence_of(client, ASK)
    assert column(confidence) == pytest.approx([0.7788] * 4, abs=1e-4)
    assert column(confidence, "calibrated") == [False] * 4


@pytest.mark.parametrize("pause", [0, 0.005])
async def test_an_unstreamed_answer_is_cut_at_the_segment_however_fast_the_engine(api, fake, pause):
    fake.pause = pause
    reply = await api.call("chat/completions", asking(stop_below=0.3) | {"logprobs": True})
    [choice] = reply["choices"]
    assert choice["message"]["content"] == "Good 🙂.\n\nBad.\n\n"
    assert len(choice["logprobs"]["content"]) == 15
    assert (choice["finish_reason"], choice["stop_reason"]) == ("length", "stop_below")
    confidence = choice["confidence"]
    assert (confidence["stopped"], confidence["reason"], confidence["score"]) == (True, "truncated", 0.2)
    assert column(confidence) == [0.8, 0.2]
    assert 15 < reply["usage"]["completion_tokens"] <= fake.tokens_sent


async def test_one_choice_of_a_stream_is_stopped_in_the_engine_while_another_goes_on(api, fake):
    fake.pause, fake.texts = 0.005, {1: STEPS + "x" * 5000, 2: "Good 🙂.\n\nEnd."}
    request = asking(stop_below=0.3) | {"n": 2, "seed": 1, "stream_options": {"include_usage": True}}
    *chunks, last = await chunks_of(api, request)
    endings = {part["index"]: part for chunk in chunks for part in chunk["choices"] if part["finish_reason"]}
    assert [(endings[i]["finish_reason"], endings[i]["confidence"]["stopped"]) for i in (0, 1)] == [
        ("length", True),
        ("stop", False),
    ]
    assert text_of(chunks, 1) == fake.texts[2]
    # The tap cuts at the segment's end, which it knows from one more token. That one only counts.
    assert not fake.taps or text_of(chunks, 0) == "Good 🙂.\n\nBad.\n\n"
    assert last["usage"]["completion_tokens"] == len(text_of(chunks, 0) + text_of(chunks, 1)) + 1 + fake.taps

    async def idle():
        return fake.open_streams == 0

    await eventually(idle)
    assert fake.tokens_sent < 1000


@reads_alone
async def test_a_stream_that_had_already_ended_is_not_called_stopped(api, fake):
    fake.tokens_a_chunk = 1000
    ending = (await chunks_of(api, asking(stop_below=0.3)))[-1]["choices"][0]
    assert (ending["finish_reason"], ending["confidence"]["stopped"]) == ("stop", False)
    assert len(ending["confidence"]["segments"]) == 4


async def test_look_ahead_blends_in_branches_and_counts_their_tokens(api, fake):
    fake.text = "Bad.\n\nEnd."
    fake.belief = lambda text: 0.1 if text.count("Rome") == 2 else 0.9 if "Rome" in text else 0.3
    request = {"seed": 1, "cache_salt": "mine", "temperature": 0.8}
    reply = await api.call("chat/completions", asking(lookahead={"width": 2, "depth": 2}) | request)
    assert reply["choices"][0]["message"]["content"] == fake.text
    assert column(reply["choices"][0]["confidence"]) == [0.5 * 0.3 + 0.5 * (0.5 * 0.9 + 0.5 * 0.1), 0.3]
    first, second, *deeper = fake.continuations
    assert (first["prompt"], first["cache_salt"], first["temperature"]) == (
        fake.encode("Where?Bad.\n\n"),
        "mine",
        0.8,
    )
    assert (len(deeper), first["seed"] != second["seed"]) == (4, True)
    assert reply["usage"]["completion_tokens_details"] == {"lookahead_tokens": 6 * len("Then Rome.\n\nA")}
    assert reply["usage"]["completion_tokens"] == 6 * 13 + len(fake.text) + 1


async def test_a_greedy_answer_has_one_branch_which_may_end_the_answer(api, fake):
    fake.text, fake.continuation = "Bad.\n\nEnd.", "End."
    confidence = await confidence_of(api, asking(lookahead={}) | {"temperature": 0})
    assert column(confidence) == pytest.approx([0.25 * 0.2 + 0.75 * 0.6, 0.6])
    assert len(fake.continuations) == 1


async def test_look_ahead_refuses_a_request_that_it_cannot_continue(api):
    with pytest.raises(RequestError, match="`response_format`"):
        await api.call(
            "chat/completions", asking(lookahead={}) | {"response_format": {"type": "json_object"}}
        )


def test_revision_passes_over_missing_scores():
    assert revised_scores([0.2, None, 0.6, None], 0.5) == [0.4, None, 0.6, None]


async def test_a_bare_question_is_read_and_nothing_is_generated(api, fake):
    reply = await api.call("confidence/score", ASK)
    assert (reply["confidence"]["score"], reply["confidence"]["calibrated"]) == (0.7, True)
    assert (reply["usage"]["completion_tokens"], fake.chats) == (0, [])
    with pytest.raises(RequestError, match="maximum context length"):
        await api.call("confidence/score", {"messages": user("x" * 3000)})


PROBLEM = {
    "model": MODEL,
    "messages": user("Ana has 12 plums and eats 5. How many are left? Think step by step."),
    "temperature": 0,
    "max_tokens": 70,
}


@pytest.mark.parametrize("strategy", ["paragraph", "periodic"])
async def test_a_real_model_gives_the_same_segments_streamed_and_not(client, strategy):
    options = {"extra_body": {"confidence": {"segments": strategy}}}
    [choice] = (await client.chat.completions.create(**PROBLEM, **options)).choices
    async with client.chat.completions.stream(**PROBLEM, **options) as stream:
        *_, last = [event.chunk async for event in stream if event.type == "chunk"]
    streamed = last.choices[0].confidence
    assert len(choice.confidence["segments"]) > 1
    assert column(streamed, "end") == column(choice.confidence, "end")
    assert column(streamed) == pytest.approx(column(choice.confidence), abs=2e-3)
    assert column(streamed, "end")[-1] == len(choice.message.content)


async def test_real_look_ahead_leaves_the_answer_and_counts_its_tokens(client):
    request = PROBLEM | {"temperature": 0.6, "seed": 3, "max_tokens": 45}
    plain, ahead = [
        await client.chat.completions.create(
            **request, extra_body={"confidence": {"segments": "periodic"} | more}
        )
        for more in ({}, {"lookahead": {"width": 2}})
    ]
    assert ahead.choices[0].message.content == plain.choices[0].message.content
    assert 0 < ahead.usage.completion_tokens - plain.usage.completion_tokens <= 2 * 15
    assert column(ahead.choices[0].confidence)[0] != column(plain.choices[0].confidence)[0]


async def test_stop_below_ends_generation_in_a_real_engine(engine, running_requests):
    endless = PROBLEM | {"max_tokens": 400, "logit_bias": {"2": -100}}
    options = {"confidence": {"segments": "periodic", "stop_below": 1}}
    adapter = load_adapter(ADAPTERS / "smollm2-135m")
    adapter.scope.settings.append(settings_of(endless))  # only a calibrated score cuts
    async with serve(engine, [adapter]) as server, HttpClient(server.url) as client:
        reply = await client.call("chat/completions", endless | options)
        assert reply["choices"][0]["confidence"]["stopped"]
        assert reply["usage"]["completion_tokens"] < 100

        async def idle():
            return await running_requests() == 0

        assert await eventually(idle, seconds=10)


async def test_a_real_model_expects_more_of_an_easy_question(server):
    async with HttpClient(server.url) as client:
        easy, hard = [
            (await client.call("confidence/score", {"messages": user(text), "temperature": 0}))["confidence"]
            for text in ("What is 2 + 3?", "Which Latvian poet won the 1987 Rainis prize for translation?")
        ]
    assert easy["calibrated"]
    assert easy["score"] > 1.5 * hard["score"]
