"""Scores that must not pass for calibrated: replies that are no answer, and heads without evidence."""

import json

import pytest

from credence.adapter.calibration import Evidence
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError, RequestError
from credence.scoring import doubts
from credence.scoring.confidence import Doubt, Reason
from credence.scoring.matching import shipped_adapters
from fake_vllm import PROVEN
from support import scripted_api, serve, user
from test_abstention import RECORDS, WITH_EVIDENCE
from test_sampling_api import EARLY, PARTS, SCA, VOTE

QUESTION = "How many moons has Mars?"
ASK = {"messages": user(QUESTION), "seed": 0}
NON_ANSWERS = [
    "I'm sorry, but as a text-based AI, I cannot know that.",
    QUESTION,
    "Mars has a moon and " * 12,
]
HEADS = ["all", "prefix", "question", "supplied", "field", "votes", "sca"]


def without_proof(head):
    return PARTS | {"held_out": dict.fromkeys(HEADS, PROVEN) | {head: PROVEN | {"brier_skill": -0.08}}}


async def confidence_of(api, request, route="chat/completions"):
    reply = await api.call(route, request)
    return reply.get("choices", [reply])[0]["confidence"]


@pytest.mark.parametrize("text", NON_ANSWERS)
async def test_a_reply_that_is_no_answer_passes_no_threshold_and_wins_no_vote(either_signal, text):
    fake = either_signal
    fake.texts, fake.belief = {0: text, 1: text, 2: "2"}, lambda said: 0.3 if said.endswith("2") else 0.95
    async with scripted_api(fake, PARTS) as api:
        own = await confidence_of(api, ASK | {"confidence": {"abstain_below": 0.01, "uncalibrated": "pass"}})
        answered = {"messages": [*ASK["messages"], {"role": "assistant", "content": text}]}
        supplied = await confidence_of(api, answered, "confidence/score")
        votes = [await api.call(route, ASK | {"max_samples": 3}) for route in (VOTE, EARLY)]
        sca = await api.call(SCA, ASK | {"max_samples": 3})
        none = await api.call(EARLY, ASK | {"max_samples": 2, "threshold": 0.5})
    for confidence in (own, supplied, none["choices"][0]["confidence"]):
        assert (confidence["score"], confidence["calibrated"], confidence["reason"]) == (
            0,
            False,
            "no_answer",
        )
    assert (own["abstained"], none["tts"]["stop_reason"]) == (True, "max_samples")
    assert [vote["choices"][0]["message"]["content"] for vote in votes] == ["2", "2"]
    assert [cluster["answer"] for cluster in sca["clusters"]] == ["2"]


async def test_saying_that_a_passage_holds_no_answer_is_an_answer(fake):
    fake.text = "The passage does not say how many moons Mars has."
    async with scripted_api(fake) as api:
        request = {"messages": user(f"Passage: Mars is red, and has the tallest volcano.\n\n{QUESTION}")}
        assert (await confidence_of(api, request))["calibrated"]


@pytest.mark.parametrize(
    ("head", "route", "fields"),
    [
        ("all", "chat/completions", {}),
        ("question", "confidence/score", {}),
        (
            "supplied",
            "confidence/score",
            {"messages": [*user("Why?"), {"role": "assistant", "content": "So."}]},
        ),
        (
            "field",
            "chat/completions",
            {"response_format": {"type": "json_object"}, "confidence": {"fields": True}},
        ),
        ("votes", VOTE, {"max_samples": 2}),
        ("sca", SCA, {"max_samples": 2}),
    ],
)
async def test_a_head_that_did_not_beat_a_constant_is_unproven(either_signal, head, route, fields):
    either_signal.text, found = '{"moons": 2}', []
    for parts in (without_proof("other"), without_proof(head)):
        adapter = await either_signal.scripted_adapter(**parts)
        adapter.scope.settings = [{}, {"response_format": "*"}]
        async with serve(either_signal.engine, [adapter]) as server, HttpClient(server.url) as api:
            found.append(await confidence_of(api, ASK | fields, route))
    assert [(c["calibrated"], c["reason"], bool(c["detail"])) for c in found] == [
        (True, None, False),
        (False, "unproven", True),
    ]
    assert found[0]["score"] == found[1]["score"]


def test_the_shipped_prefix_head_that_is_worse_than_a_constant_is_unproven():
    [adapter] = [adapter for adapter in shipped_adapters() if adapter.name == "smollm2-1.7b"]
    assert [adapter.is_proven(head) for head in ("answer", "prefix", "pairwise")] == [True, False, False]


@pytest.mark.parametrize(("head", "fields"), [("prefix", {}), ("other", {"temperature": 2})])
async def test_stop_below_cuts_nothing_on_an_uncalibrated_score(either_signal, head, fields):
    either_signal.text, either_signal.belief = "Hm.\n\nTwo.", lambda text: 0.1
    async with scripted_api(either_signal, without_proof(head)) as api:
        confidence = await confidence_of(api, ASK | fields | {"confidence": {"stop_below": 0.5}})
    assert (confidence["stopped"], len(confidence["segments"])) == (False, 2)


def test_every_reason_has_a_detail():
    found = [value for value in vars(doubts).values() if isinstance(value, Doubt)] + [doubts.unproven("x")]
    assert {doubt.reason for doubt in found} == set(Reason.__args__)
    assert all(doubt.detail.endswith(".") and "; " in doubt.detail for doubt in found)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"temperature": 1.5}, "above 1"), ({"truncate_prompt_tokens": 3}, "truncate_prompt_tokens")],
)
async def test_a_threshold_can_pass_what_is_out_of_scope_and_no_more(fake, fields, cause):
    async with scripted_api(fake) as api:
        options = {"abstain_below": 0.9, "uncalibrated": "pass"}
        passed, low = [await confidence_of(api, ASK | f | {"confidence": options}) for f in (fields, {})]
        withheld = await confidence_of(api, ASK | fields | {"confidence": {"abstain_below": 0.9}})
    assert [c["abstained"] for c in (passed, low, withheld)] == [False, True, True]
    assert cause in passed["detail"]


async def test_max_error_needs_evidence_from_the_users_own_questions(fake):
    public = [record.model_copy(update={"own": False}) for record in RECORDS]
    async with scripted_api(
        fake, WITH_EVIDENCE | {"evidence": Evidence(calibration=public, held_out=public)}
    ) as api:
        with pytest.raises(RequestError, match="credence fit --from smollm2-135m --data"):
            await api.call("chat/completions", ASK | {"confidence": {"max_error": 0.5}})
    for adapter in shipped_adapters():
        assert not any(r.own for part in filter(None, (adapter, adapter.tap)) for r in part.evidence.held_out)


async def test_an_omitted_temperature_is_the_models_own_for_the_engine_and_the_score(fake):
    fake.taps, fake.tap_state["sampling"] = True, {"temperature": 1.4, "top_p": 0.9}
    async with scripted_api(fake) as api:
        omitted, given = [await confidence_of(api, ASK | fields) for fields in ({}, {"temperature": 1})]
    assert (omitted["reason"], given["reason"]) == ("out_of_scope", None)
    assert [(chat["temperature"], chat["top_p"]) for chat in fake.chats] == [(1.4, 0.9), (1, 0.9)]


async def test_without_the_plugin_the_defaults_come_from_the_models_file(fake, tmp_path):
    (tmp_path / "generation_config.json").write_text(json.dumps({"temperature": 0.6, "top_k": 20}))
    [model] = await fake.engine.models()
    found = await fake.engine.sampling_defaults(type(model)(model.name, str(tmp_path), 9))
    assert found == {"temperature": 0.6, "top_p": 1, "top_k": 20, "min_p": 0}


@pytest.mark.parametrize("route", ["chat/completions", VOTE, SCA])
@pytest.mark.parametrize("code", [400, 500])
async def test_under_a_threshold_an_engines_error_does_not_quote_the_answer(fake, route, code):
    fake.spoil_chunk = lambda chunk: {"error": {"message": "Cannot parse: Secret", "code": code}}
    async with scripted_api(fake, PARTS) as api:
        with pytest.raises(CredenceError, match="Secret"):
            await api.call(route, ASK)
        with pytest.raises(CredenceError, match="could quote an answer") as failure:
            await api.call(route, ASK | {"confidence": {"abstain_below": 0.5}})
    assert "Secret" not in str(failure.value)
