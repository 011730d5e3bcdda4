"""Withheld answers, and the bound on the error of the rest."""

import json

import numpy as np
import pytest

from credence.adapter.calibration import Ballot, Evidence, Record
from credence.errors import CredenceError, RequestError
from credence.policies import abstention, max_error
from credence.policies.error_bound import error_bounds, promises
from support import chunks_of, scripted_api, text_of, user
from test_sampling_api import EARLY, PARTS, SCA, VOTE

ASK = {"messages": user("How many?"), "logprobs": True, "return_token_ids": True, "stop": "§"}
ROUTES = ["chat/completions", VOTE, EARLY]


def records(temperature, samples, *kinds):
    """Each kind is a score, how many such questions are answered right, and how many wrong."""
    return [
        Record(
            temperature=temperature,
            among_options=False,
            ballots=[Ballot(0, score)] * samples,
            right=[right] * samples,
            own=True,
        )
        for score, *counts in kinds
        for right, count in zip((True, False), counts, strict=True)
        for _ in range(count)
    ]


# At 0.99 no answer is wrong. At 0.6 few greedy ones are, and half of the sampled ones.
RECORDS = [
    *records(0, 1, (0.99, 60, 0), (0.6, 55, 5), (0.1, 0, 200)),
    *records(1, 1, (0.99, 60, 0), (0.6, 30, 30), (0.1, 0, 200)),
    *records(1, 2, (0.99, 60, 0), (0.6, 30, 30), (0.1, 0, 200)),
]
WITH_EVIDENCE = PARTS | {"evidence": Evidence(calibration=RECORDS, held_out=RECORDS)}


@pytest.fixture
async def api(fake, either_signal):
    max_error._known_promises.clear()
    fake.text, fake.reasoning = "☃ 7\n\n☃ 7", "☃"
    fake.belief = lambda text: 0.6 if "☃" in text else 0.5
    async with scripted_api(fake, WITH_EVIDENCE) as client:
        yield client


async def abstains(api, route, **fields):
    fields |= {"max_samples": 2} if route != "chat/completions" and "max_samples" not in fields else {}
    return (await api.call(route, ASK | fields))["choices"][0]["confidence"]["abstained"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("stream", [False, True])
async def test_nothing_of_a_withheld_answer_leaks(api, route, stream):
    request = ASK | {"confidence": {"abstain_below": 0.999, "segments": "paragraph"}}
    request |= {} if route == "chat/completions" else {"max_samples": 2}
    if stream:
        reply = await chunks_of(api, request, route)
        refusal = "".join(chunk["choices"][0]["delta"].get("refusal", "") for chunk in reply)
        choice = reply[-1]["choices"][0]
    else:
        reply = await api.call(route, request)
        [choice] = reply["choices"]
        refusal = choice["message"]["refusal"]
    assert (refusal, choice["finish_reason"], choice["confidence"]["abstained"]) == (
        abstention.REFUSAL,
        "stop",
        True,
    )
    written = json.dumps(reply, ensure_ascii=False)
    assert "☃" not in written
    assert str(ord("☃")) not in written


async def test_the_bound_rests_on_the_held_out_records_and_not_on_those_that_calibrated(fake):
    worse = records(0, 1, (0.99, 40, 20), (0.6, 30, 30), (0.1, 0, 200))
    async with scripted_api(fake, PARTS | {"evidence": Evidence(calibration=RECORDS, held_out=worse)}) as api:
        with pytest.raises(RequestError, match="smallest `max_error`"):
            await abstains(api, "chat/completions", temperature=0, confidence={"max_error": 0.2})


async def test_sca_withholds_its_clusters_answers(api):
    reply = await api.call(SCA, ASK | {"max_samples": 2, "confidence": {"abstain_below": 0.9}})
    assert reply["confidence"]["abstained"]
    assert [(cluster["answer"], cluster["count"]) for cluster in reply["clusters"]] == [(None, 2)]


async def test_an_answer_that_passes_is_streamed_whole(api, fake):
    request = ASK | {"confidence": {"abstain_below": 0.6}, "stream_options": {"include_usage": True}}
    *chunks, last = await chunks_of(api, request)
    assert text_of(chunks) == fake.text
    assert len(chunks[-1]["choices"][0]["delta"]["confidence"]["segments"]) == 2
    assert last["usage"]["completion_tokens"] == 10


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("option", [{"abstain_below": 0.01}, {"max_error": 0.9}])
@pytest.mark.parametrize(
    "fault", [{}, {"finish_reason": "length"}, {"belief": lambda text: None}, {"token_logprob": None}]
)
async def test_a_missing_or_uncalibrated_score_never_passes(api, fake, route, option, fault):
    vars(fake).update(fault)
    assert await abstains(api, route, confidence=option) == bool(fault)
    assert await abstains(api, route, confidence=option, frequency_penalty=1)


@pytest.mark.parametrize(("temperature", "withheld"), [(0, False), (1, True), (0.5, True)])
async def test_max_error_takes_the_threshold_of_the_requests_temperature(api, temperature, withheld):
    assert (
        await abstains(api, "chat/completions", temperature=temperature, confidence={"max_error": 0.1})
        == withheld
    )


@pytest.mark.parametrize("route", [VOTE, EARLY])
async def test_max_error_bounds_the_votes_own_score(api, fake, route):
    """Two agreeing samples of 0.6 make 0.86, which would pass a single answer's threshold of 0.61."""
    assert await abstains(api, route, confidence={"max_error": 0.1})
    assert not await abstains(api, route, confidence={"max_error": 0.4})


@pytest.mark.parametrize(
    ("route", "fields", "cause"),
    [
        ("chat/completions", {"confidence": {"max_error": 0.01}}, "smallest `max_error`.* is 0.049"),
        (
            "chat/completions",
            {"confidence": {"max_error": 0.2}, "temperature": 1.5},
            r"temperatures: \[0.0, 1.0\]",
        ),
        ("chat/completions", {"confidence": {"max_error": 0.2, "stop_below": 0.1}}, "stop_below"),
        (VOTE, {"confidence": {"max_error": 0.2}, "max_samples": 3}, "up to 2 samples"),
        (VOTE, {"confidence": {"max_error": 0.2}, "max_samples": 2, "top_p": 0.9}, "under this `top_p`"),
    ],
)
async def test_a_bound_without_evidence_is_refused_before_generating(api, fake, route, fields, cause):
    with pytest.raises(RequestError, match=cause):
        await api.call(route, ASK | fields)
    assert fake.chats == []


async def test_a_servers_default_holds_until_a_request_replaces_it(fake):
    async with scripted_api(fake, WITH_EVIDENCE, abstain_below=0.7) as api:
        fake.text = "7"
        assert await abstains(api, "chat/completions")
        assert await abstains(api, "chat/completions", confidence={"segments": "none"})
        assert await abstains(api, VOTE, max_samples=1)
        assert not await abstains(api, "chat/completions", confidence={"abstain_below": 0.4})
        assert not await abstains(api, "chat/completions", confidence={"abstain_below": None})
    with pytest.raises(CredenceError, match="smallest `max_error`"):
        await scripted_api(fake, WITH_EVIDENCE, max_error=0.001).__aenter__()


def test_five_percent_needs_59_answers_without_an_error():
    fewer, enough, none = error_bounds(np.zeros(3), np.array([58, 59, 0]))
    assert enough < 0.05 < fewer < none == 1


@pytest.mark.parametrize("skew", [1, 2], ids=["calibrated", "overconfident"])
@pytest.mark.parametrize("bound", [0.1, 0.2])
def test_the_bound_holds_in_95_of_100_trials_and_is_not_idle(skew, bound):
    """Scores are uniform, and an answer is right with probability score ** skew."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(1000):
        scores = rng.random((2, 2000))
        pilot, test = np.stack([scores, rng.random((2, 2000)) < scores**skew], axis=-1)
        if (least := promises(pilot, test).threshold_for(bound)) is not None:
            errors.append(1 - (1 - least ** (skew + 1)) / (skew + 1) / (1 - least))
    assert sum(error > bound for error in errors) <= 50
    assert len(errors) > 300
    assert np.mean(errors) > bound / 2
