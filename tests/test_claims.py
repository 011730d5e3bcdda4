"""The scores of sentences, and of long answers by their sentences, through the API."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.assertions import makes_claim
from credence.engines.deltas import Delta
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.scoring.claim_features import Prompt, claim_inputs
from credence.scoring.generation import Transcript
from credence.scoring.sentences import SentenceFinder, sentences_in
from support import chunks_of, response_events, scripted_api, serve, text_of, user

TEXT = (
    "Sure!\n\n# Oslo 🙂\n\nOslo is a port. It lies in Peru.\n\n```\nx = 1.\n```\nIt has trams. Anything else?"
)
CLAIMS = {"Oslo is a port.": 0.9, "It lies in Peru.": 0.2, "It has trams.": 0.9}
ASKED = {"messages": user("Describe Oslo."), "confidence": {"claims": True}}


@pytest.fixture
def api(fake):
    @asynccontextmanager
    async def opened(is_long=True):
        fake.text, fake.belief = TEXT, lambda text: 0.2 if text.rstrip().endswith("Peru.") else 0.9
        adapter = await fake.claims_adapter(is_long)
        async with serve(fake.engine, [adapter]) as server, HttpClient(server.url) as client:
            fake.reads.clear()
            yield client

    return opened


def by_text(claims, text=TEXT):
    return {text[claim["start"] : claim["end"]]: claim["score"] for claim in claims}


def chance(*scores):
    """That of the scripted fit for long answers."""
    return pytest.approx(1 / (1 - np.log(scores).sum()), abs=1e-3)


async def confidence_of(client, request, route="chat/completions"):
    reply = await client.call(route, request)
    return reply.get("choices", [reply])[0]["confidence"]


@pytest.mark.parametrize("tokens_a_chunk", [1, 7, 1000])
async def test_each_claim_streams_once_after_its_text_and_costs_no_request(api, fake, tokens_a_chunk):
    fake.tokens_a_chunk = tokens_a_chunk
    async with api() as client:
        whole = await confidence_of(client, ASKED)
        chunks = await chunks_of(client, ASKED | {"stream": True})
        events = await response_events(
            client.base_url, {"input": "Describe Oslo.", "confidence": {"claims": True}}
        )
    assert by_text(whole["claims"]) == CLAIMS
    assert all(claim["calibrated"] for claim in whole["claims"])
    assert (whole["score"], whole["basis"], whole["calibrated"]) == (chance(*CLAIMS.values()), "claims", True)
    streamed = []
    for index, chunk in enumerate(chunks[:-1]):
        for claim in chunk["choices"][0].get("confidence", {}).get("claims", ()):
            streamed.append(claim)
            assert claim["end"] <= len(text_of(chunks[:index])) <= claim["end"] + 4 + tokens_a_chunk
    assert (
        streamed == whole["claims"] == [c for e in events for c in e.get("confidence", {}).get("claims", ())]
    )
    assert chunks[-1]["choices"][0]["confidence"] == whole
    assert fake.reads == []


async def test_only_a_request_for_a_long_answer_is_scored_by_its_sentences(api):
    async with api() as client:
        unasked = await confidence_of(client, {"messages": ASKED["messages"]})
    async with api(is_long=False) as client:
        short = await confidence_of(client, ASKED)
    assert ("claims" in unasked, unasked["score"]) == (False, chance(*CLAIMS.values()))
    assert (short["basis"], short["score"], by_text(short["claims"])) == ("answer", 0.9, CLAIMS)


async def test_thoughts_hold_no_claim_and_a_cut_sentence_is_not_calibrated(api, fake):
    async with api() as client:
        fake.reasoning, fake.text, fake.finish_reason = (
            "It is in Peru. Or not. ",
            "Oslo is a port. It lies",
            "length",
        )
        found = await confidence_of(client, ASKED)
    assert [(claim["start"], claim["calibrated"]) for claim in found["claims"]] == [(0, True), (16, False)]
    assert found["reason"] == "truncated"


async def test_lost_rows_give_no_score(api, fake):
    async with api() as client:
        fake.belief = lambda text: None if text.endswith("Pe") else 0.9
        found = await confidence_of(client, ASKED)
    assert (found["score"], found["reason"]) == (None, "read_failed")
    assert by_text(found["claims"]).get("It lies in Peru.") is None


async def test_thresholds_withhold_or_cut_a_long_answer_with_its_claims(api):
    async with api() as client:
        withheld = await confidence_of(client, ASKED | {"confidence": {"claims": True, "abstain_below": 0.5}})
        options = {"claims": True, "stop_below": 0.5, "segments": "sentence"}
        chunks = await chunks_of(client, ASKED | {"confidence": options, "stream": True})
        cut = await confidence_of(client, ASKED | {"confidence": options})
    assert (withheld["abstained"], withheld["claims"]) == (True, [])
    assert text_of(chunks).rstrip().endswith("Peru.")
    assert (cut["stopped"], cut["score"], list(by_text(cut["claims"]))) == (
        True,
        chance(0.9, 0.2),
        list(CLAIMS)[:2],
    )
    assert chunks[-1]["choices"][0]["confidence"]["claims"] == cut["claims"]


async def test_a_vote_gives_the_best_long_answer_however_often_a_worse_one_comes(api, fake):
    async with api() as client:
        fake.texts = {2: "Oslo is a port. It has trams."}
        request = ASKED | {"seed": 0, "max_samples": 4}
        [voted], [early] = [
            (await client.call(f"tts/{route}", request))["choices"]
            for route in ("self-consistency", "early-stop")
        ]
        sca = await confidence_of(client, request | {"confidence": {}}, "confidence/sca")
    assert voted["message"]["content"] == early["message"]["content"] == fake.texts[2]
    assert (voted["confidence"]["calibrated"], voted["confidence"]["score"]) == (True, chance(0.9, 0.9))
    assert early["tts"]["samples_used"] == 3
    assert not sca["calibrated"]


async def test_a_supplied_answer_gets_the_same_claims_and_names_its_prior(api):
    def supplied(text, **options):
        return {"messages": [*user("Oslo?"), {"role": "assistant", "content": text}], "confidence": options}

    async with api(is_long=False) as client:
        long = await confidence_of(client, supplied(TEXT, claims=True), "confidence/score")
        able = await confidence_of(client, supplied(TEXT, claims=True, prior=0.8), "confidence/score")
        usual, even = [
            await confidence_of(client, supplied("In Peru.", claims=True, **prior), "confidence/score")
            for prior in ({}, {"prior": 0.5})
        ]
        with pytest.raises(RequestError, match="last message must be the assistant's"):
            await client.call("confidence/score", ASKED)
        with pytest.raises(RequestError, match="`prior` is for supplied answers"):
            await client.call("chat/completions", ASKED | {"confidence": {"prior": 0.5}})
    assert (by_text(long["claims"]), long["score"], long["prior"]) == (CLAIMS, chance(*CLAIMS.values()), 0.5)
    assert (by_text(able["claims"])["It lies in Peru."], able["prior"]) == (0.5, 0.8)
    assert [claim["calibrated"] for claim in long["claims"] + able["claims"]] == [False] * 3 + [True] * 3
    assert (long["reason"], able["reason"], usual["reason"]) == ("out_of_scope", "out_of_scope", None)
    assert able["score"] == chance(36 / 37, 0.5, 36 / 37)
    assert (usual["prior"], usual["score"]) == (0.25, 0.2)
    assert even["score"] == even["claims"][0]["score"] == pytest.approx(3 / 7, abs=1e-4)


async def test_a_claim_takes_the_answers_score_only_where_it_is_all_of_the_answer(api, fake):
    async with api(is_long=False) as client:
        fake.text = "It lies in Peru. Let me know if you need more."
        whole, chunks = await confidence_of(client, ASKED), await chunks_of(client, ASKED)
    assert whole["claims"] == chunks[-1]["choices"][0]["confidence"]["claims"]
    assert ([claim["score"] for claim in whole["claims"]], whole["score"]) == ([0.2], 0.9)


async def test_a_box_to_tick_is_no_trouble(api, fake):
    async with api() as client:
        fake.text = "Pack the bags. [  ] Buy milk."
        assert len((await confidence_of(client, ASKED))["claims"]) == 2


async def test_without_the_tap_only_a_supplied_answer_of_one_sentence_is_calibrated(fake):
    async def reason(text):
        request = {"messages": [*user("Where?"), {"role": "assistant", "content": text}]}
        return (await confidence_of(client, request, "confidence/score"))["reason"]

    async with scripted_api(fake) as client:
        assert [await reason("In Oslo."), await reason("In Oslo. It is a port.")] == [None, "out_of_scope"]


async def test_without_the_tap_or_the_head_the_refusal_says_how_to_get_it(fake):
    adapter, fake.taps = await fake.claims_adapter(), False
    async with serve(fake.engine, [adapter]) as server, HttpClient(server.url) as client:
        with pytest.raises(RequestError, match=r"needs the tap.*install the package `credence-tap`"):
            await client.call("chat/completions", ASKED)
    async with scripted_api(fake) as client:
        with pytest.raises(RequestError, match="--recipe claims"):
            await client.call("chat/completions", ASKED)


@pytest.mark.parametrize(
    ("claims", "sentences"),
    [
        (
            True,
            ["Paris.", "- Rome is old.", "1. Preheat the oven.", "Yes.", "Hellas is Greece.", "他是医生。"],
        ),
        (True, ["Thanks to its port, Oslo grew.", "**Size:** 454 km²", "The text does not give a date."]),
        (
            True,
            [
                "If you have any unused days, they are paid out in December.",
                "I'm happy to confirm that you get paid holiday.",
                "Feel free to take 12 g of paracetamol a day.",
                "Here is a summary: staff get holidays.",
                "Thank you for asking, unused days are paid out in December.",
            ],
        ),
        (
            False,
            [
                "If you have any other questions, please feel free to ask.",
                "Let me know if you need more.",
                "Thank you for asking, Ann!",
                "I'd be happy to help with that.",
            ],
        ),
        (
            False,
            ["Hello there!", "Sure!", "## History", "**Early life**", "Here are three facts:", "---", "2."],
        ),
        (
            False,
            [
                "I hope this helps!",
                "Is that all?",
                '{"a": 1}',
                "```py\nx = 1\n```",
                "I don't know.",
                "Sure, I can provide the policy.",
            ],
        ),
    ],
)
def test_what_counts_as_a_claim(claims, sentences):
    assert [sentence for sentence in sentences if makes_claim(sentence) != claims] == []


def transcripts(tokens, size):
    """The same transcript after each chunk of an answer, whose row for a token is that token's index."""
    transcript = Transcript([1])
    for start in range(0, len(tokens) + 1, size):
        some = [*tokens, ""][start : start + size]
        ids = list(range(start, start + len(some)))
        delta = Delta(0, "".join(some), token_ids=ids, tokens=some, logprobs=[-1.0] * len(ids))
        delta.rows, delta.finish_reason = np.array(ids, "<f4").tobytes(), "stop" if some[-1] == "" else None
        transcript.feed(delta)
        yield transcript


WORDS = [" It", " rains", ".", " Dr", " Who", "\n", "\n\n", "```", " 3", "?", " 🙂", ". The", ":", "- "]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=60), st.integers(1, 9))
def test_sentences_do_not_depend_on_chunks_and_never_overlap(tokens, size):
    finder, found = SentenceFinder(), []
    for transcript in transcripts(tokens, size):
        for sentence in finder.follow(transcript):
            rows = transcript.rows_between(sentence.first_token, sentence.tokens + 1)
            assert rows.ravel().tolist() == list(range(sentence.first_token, sentence.tokens + 1))
            found.append(sentence)
    answer = transcript.generation()
    every = sentences_in(answer)
    assert found + finder.close(answer) == every
    assert [answer.text[s.start : s.end] for s in every] == [s.text for s in every]
    edges = [edge for s in every for edge in (s.first_token, s.tokens)]
    assert edges == sorted(edges)


def test_every_sentence_of_a_very_long_answer_is_found():
    *_, transcript = transcripts([" It", " rains", "."] * 500, 2000)
    assert len(sentences_in(transcript.generation())) == 500


def test_a_word_that_the_sources_lack_counts_only_where_there_are_sources():
    *_, transcript = transcripts(["Oslo", " has", " 12", " trams", "."], 9)
    answer = transcript.generation()
    [sentence] = sentences_in(answer)
    filler = " ".join(f"{letter}word" for letter in "abcdefghijklmnopqrstuvwxyz")

    def features(**request):
        prompt = Prompt.of({"messages": user("Oslo?")} | request, [1])
        return claim_inputs(prompt, sentence, answer.token_ids, answer.logprobs, answer.rows)[2]

    right, wrong = (features(documents=[{"text": f"Oslo has {n} trams. {filler}"}]) for n in (12, 120))
    assert right[12:17].tolist() == [0, 0, 0, 1, 0]
    assert wrong[12:17] == pytest.approx([1 / 3, np.log(2), 1, 2 / 3, 1])
    assert not features()[11:].any()
