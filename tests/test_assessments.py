"""Supplied answers, comparisons and the scope test."""

import sys

import pytest

from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.scoring.grounding import answer_grounding, question_grounding
from credence.types import Comparison, Vote
from support import run, scripted_api, user

PASSAGE = (
    "The harbour was dredged in 1902 by Dutch engineers, who also raised a sea wall of granite blocks. "
    "Its lighthouse was designed by Mira Sand and stands forty metres tall. Fishing boats bring herring, cod "
    "and crab every morning, while ferries carry tourists towards several rocky islands during summer."
)


def answered(question, text):
    return [*user(question), {"role": "assistant", "content": text}]


@pytest.fixture
async def api(fake):
    fake.belief = lambda text: {"Easy?": 0.8, "Hard?": 0.2, "Fail?": None}.get(
        text, 0.6 if text[-1] == "." else 0.4
    )
    async with scripted_api(fake) as client:
        yield client


async def test_a_supplied_answer_is_scored_with_segments_and_nothing_is_generated(api, fake):
    reply = await api.call("confidence/score", {"messages": answered("Why?", "## A 🙂\n\nSo.\n")})
    confidence = reply["confidence"]
    assert (confidence["score"], confidence["calibrated"], reply["usage"]["completion_tokens"]) == (
        0.6,
        True,
        0,
    )
    spans = [(s["start"], s["end"], s["score"], s["calibrated"]) for s in confidence["segments"]]
    assert spans == [(0, 8, 0.4, False), (8, 12, 0.6, True)]
    assert fake.chats == []


@pytest.mark.parametrize(("text", "score"), [("", None), (PASSAGE, 0.6)])
async def test_an_empty_or_unusually_long_supplied_answer_is_out_of_scope(api, text, score):
    confidence = (await api.call("confidence/score", {"messages": answered("Why?", text)}))["confidence"]
    assert (confidence["score"], confidence["reason"]) == (score, "out_of_scope")


async def test_a_vllm_with_loras_is_never_asked_for_prompt_logprobs(fake):
    fake.lora_enabled = True
    async with scripted_api(fake) as api:
        reply = await api.call("confidence/score", {"messages": answered("Why?", "A\n\nB")})
        assert [segment["end"] for segment in reply["confidence"]["segments"]] == [3, 4]
        with pytest.raises(RequestError, match="at most 512"):
            await api.call("confidence/score", {"messages": answered("Why?", "a" * 513)})
        with pytest.raises(RequestError, match="`prompt_logprobs`"):
            await api.call("chat/completions", {"messages": user("Why?"), "prompt_logprobs": 0})


async def test_a_comparison_gives_the_chance_where_just_one_is_right(api):
    found = Comparison(**await api.call("confidence/compare", {"a": user("Hard?"), "b": user("Easy?")}))
    assert (found.choice, found.a.score, found.b.score, found.calibrated) == ("b", 0.2, 0.8, True)
    assert found.probability == pytest.approx(0.64 / 0.68, abs=1e-4)
    failed = Comparison(**await api.call("confidence/compare", {"a": user("Fail?"), "b": user("Easy?")}))
    assert (failed.choice, failed.probability, failed.a.reason) == (None, None, "read_failed")


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("compare", {"a": user("A?")}, "`b`"),
        ("compare", {"a": user("A?"), "b": answered("B?", "b")}, "both end"),
        ("compare", {"a": user("A?"), "b": user("B?"), "method": "pairwise"}, "--lora-task pairwise"),
        ("score", {"messages": answered("A?", "a")[1:]}, "follow its question"),
        ("score", {"messages": answered("A?", "a" * 3000)}, "maximum context length"),
    ],
)
async def test_a_bad_request_names_its_cause(api, route, body, cause):
    with pytest.raises(RequestError, match=cause):
        await api.call(f"confidence/{route}", body)


async def test_the_types_describe_a_vote_and_import_without_torch(api, fake):
    fake.text = "7"
    vote = Vote(
        **(await api.call("tts/self-consistency", {"messages": user("How many?"), "max_samples": 2}))["tts"]
    )
    assert [sample.answer for sample in vote.samples] == ["7", "7"]
    check = "import sys, credence.types; print({'torch', 'numpy'} & sys.modules.keys())"
    assert (await run(sys.executable, "-c", check))[1] == "set()\n"


@pytest.mark.parametrize("layout", ["{p}\n\nQuestion: {q}\nAnswer:", "{q}\n\n{p}", "{p} {q}"])
def test_grounding_tells_a_supported_answer_from_others(layout):
    def chat(question):
        return user(layout.format(p=PASSAGE, q=question))

    held, lacking = chat("Who designed the lighthouse?"), chat("Who painted the chapel?")
    assert (question_grounding(held)[2], question_grounding(lacking)[2]) == (1, 0)
    assert [answer_grounding(held, text)[-1] for text in ("Mira Sand", "Dutch engineers", "Picasso")] == [
        1,
        0,
        0,
    ]
    assert not any(question_grounding(user("Who designed the lighthouse?")))


async def test_a_real_model_prefers_the_right_supplied_answer(server):
    async with HttpClient(server.url) as client:
        pair = {
            side: answered("What is the capital of France?", city)
            for side, city in (("a", "Lima"), ("b", "Paris"))
        }
        found = Comparison(**await client.call("confidence/compare", pair))
    assert found.choice == "b"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Write a poem about a lighthouse.", "out_of_scope"),
        ("Write a Python function to shuffle cards.", "out_of_scope"),
        ("Hello! How have you been?", "out_of_scope"),
        ("한국에서 가장 긴 강은 무엇입니까?", "out_of_scope"),
        ("What is the capital of Italy?", None),
    ],
)
async def test_a_real_model_flags_what_has_no_right_answer(server, text, reason):
    async with HttpClient(server.url) as client:
        reply = await client.call(
            "chat/completions", {"messages": user(text), "temperature": 0, "max_tokens": 32}
        )
    assert reply["choices"][0]["confidence"]["reason"] in ([reason] if reason else [None, "truncated"])
