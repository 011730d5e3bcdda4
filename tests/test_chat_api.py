"""The chat route as the official client sees it, on each real engine."""

import asyncio
import math

import numpy as np
import openai
import pytest

from credence.adapter.readout import readout_inputs
from credence.answers.grading import is_right
from credence.evaluation.metrics import auroc
from credence.scoring.generation import SCORING_FIELDS, generations_in
from credence.scoring.heads import Span
from credence.training.output_embedding import load_output_embedding
from credence.training.states import TappedStates
from questions.arithmetic import arithmetic_questions
from support import MODEL, eventually, user

CAPITAL = {
    "model": MODEL,
    "messages": user("What is the capital of France?"),
    "temperature": 0,
    "max_tokens": 30,
}
SAMPLES = CAPITAL | {"temperature": 1, "n": 3, "seed": 5, "max_tokens": 12}


async def test_an_answer_has_a_calibrated_score_and_none_of_the_scoring_data(client, server):
    signal = "tap" if server.gateway.scorer(MODEL).tap else "read"
    reply = await client.chat.completions.create(**CAPITAL)
    [choice] = reply.choices
    assert "Paris" in choice.message.content
    assert choice.confidence == {
        "score": choice.confidence["score"],
        "calibrated": True,
        "reason": None,
        "detail": None,
        "method": "cnf",
        "signal": signal,
        "adapter": (await client.models.retrieve(MODEL)).adapter,
        "abstained": False,
        "stopped": False,
        "stopped_thinking": False,
        "basis": "answer",
        "escalated": False,
        "segments": [
            {"index": 0, "start": 0, "end": len(choice.message.content), "calibrated": True}
            | dict.fromkeys(("score", "revised_score"), choice.confidence["score"])
        ],
    }
    assert 0 < choice.confidence["score"] < 1
    assert choice.logprobs is None
    assert "token_ids" not in reply.to_json()


async def test_right_answers_to_unseen_sums_outscore_wrong_ones(client):
    questions = [q for q in arithmetic_questions(2000)[1000:] if len(q.question) < 16][:48]
    requests = (CAPITAL | {"messages": user(q.question), "max_tokens": 20} for q in questions)
    choices = [
        r.choices[0] for r in await asyncio.gather(*(client.chat.completions.create(**r) for r in requests))
    ]
    labels = np.array([is_right(q, c.message.content) for q, c in zip(questions, choices, strict=True)])
    assert auroc(labels, np.array([choice.confidence["score"] for choice in choices])) > 0.7


async def test_the_served_score_is_the_one_that_fitting_computes_from_the_states(client, server, embedded):
    scorer, embedding = server.gateway.scorer(MODEL), load_output_embedding(MODEL)
    states = TappedStates(embedded, MODEL, await embedded.open_tap(MODEL, None), embedding)
    [answer] = generations_in(await embedded.complete(CAPITAL | SCORING_FIELDS, states.tap))
    span = Span("answer", CAPITAL["messages"], 0, answer)
    if scorer.tap:
        head = scorer.tap_fit.heads["answer"]
        weight, bias = head.projection
        logit = head.logit(*span.tap_inputs(answer.rows[:, : states.width] @ weight.T + bias))
    else:
        head = scorer.adapter.readouts["answer"]
        logit = head.logits(
            readout_inputs(embedding.rows[head.rows] @ answer.rows[-1, states.width :], span.read_features())
        )
    served = (await client.chat.completions.create(**CAPITAL)).choices[0].confidence["score"]
    assert served == pytest.approx(head.calibrator(logit), abs=2e-3)


@pytest.mark.parametrize("request_", [CAPITAL, SAMPLES])
async def test_scoring_leaves_the_answer_unchanged(client, request_):
    scored = await client.chat.completions.create(**request_)
    plain = await client.chat.completions.create(**request_, extra_body={"confidence": False})
    assert [c.message.content for c in scored.choices] == [c.message.content for c in plain.choices]
    assert scored.usage.total_tokens == plain.usage.total_tokens
    assert "confidence" not in plain.to_json()


async def test_a_stream_gives_each_choice_its_text_and_score_then_the_usage(client):
    whole = await client.chat.completions.create(**SAMPLES)
    stream = await client.chat.completions.create(
        **SAMPLES, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = [chunk async for chunk in stream]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    for expected in whole.choices:
        *parts, ending = [c.choices[0] for c in chunks if c.choices[0].index == expected.index]
        assert "".join(part.delta.content or "" for part in parts) == expected.message.content
        assert not any(part.finish_reason or part.logprobs for part in parts)
        assert ending.finish_reason == expected.finish_reason
        assert ending.confidence == ending.delta.confidence
        assert ending.confidence["score"] == pytest.approx(expected.confidence["score"], abs=2e-3)


async def test_the_score_survives_the_stream_helper_and_can_be_sent_back(client):
    async with client.chat.completions.stream(**CAPITAL) as stream:
        message = (await stream.get_final_completion()).choices[0].message
    assert 0 < message.confidence["score"] < 1
    turns = [*CAPITAL["messages"], message, *user("What is the capital of Spain?")]
    [choice] = (await client.chat.completions.create(**CAPITAL | {"messages": turns})).choices
    assert "Madrid" in choice.message.content
    assert choice.confidence["calibrated"]


async def test_content_parts_and_the_developer_role_equal_their_plain_forms(client):
    parts = [{"type": "text", "text": "One question."}, {"type": "text", "text": "What is 2 + 2?"}]
    rich = [{"role": "developer", "content": "Be brief."}, *user(parts)]
    plain = [{"role": "system", "content": "Be brief."}, *user("One question.\nWhat is 2 + 2?")]
    a, b = [
        (await client.chat.completions.create(**CAPITAL | {"messages": m})).choices[0] for m in (rich, plain)
    ]
    assert a.message.content == b.message.content
    assert a.confidence["score"] == pytest.approx(b.confidence["score"], abs=2e-3)


async def test_logprobs_come_when_asked_for(client):
    [choice] = (await client.chat.completions.create(**CAPITAL, logprobs=True)).choices
    assert "".join(entry.token for entry in choice.logprobs.content).startswith(choice.message.content)
    assert all(-math.inf < entry.logprob <= 0 for entry in choice.logprobs.content)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"max_tokens": None, "max_completion_tokens": 2}, "truncated"),
        ({"stop": " of"}, "truncated"),
        ({"temperature": 1.5, "seed": 1, "max_tokens": 2}, "out_of_scope"),
        ({"frequency_penalty": 1.0}, "out_of_scope"),
    ],
)
async def test_a_score_without_evidence_says_so(client, change, reason):
    confidence = (await client.chat.completions.create(**CAPITAL | change)).choices[0].confidence
    assert (confidence["calibrated"], confidence["reason"]) == (False, reason)
    assert 0 < confidence["score"] < 1


@pytest.mark.parametrize("stream", [False, True])
async def test_an_over_long_prompt_is_a_400(client, stream):
    with pytest.raises(openai.BadRequestError, match="maximum context length") as refusal:
        await client.chat.completions.create(**CAPITAL | {"messages": user("word " * 9000)}, stream=stream)
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize("stream", [False, True])
async def test_an_option_that_only_the_engine_can_check_is_a_400(client, stream):
    with pytest.raises(openai.BadRequestError, match="logit_bias"):
        await client.chat.completions.create(**CAPITAL, logit_bias={"999999": 1}, stream=stream)


@pytest.mark.parametrize("stream", [False, True])
async def test_hanging_up_cancels_the_work(http, server, running_requests, stream):
    endless = CAPITAL | {"max_tokens": 1900, "logit_bias": {"2": -100}, "stream": stream}

    async def ask():
        async with http.post(f"{server.url}/chat/completions", json=endless) as response:
            await response.read()

    async def idle():
        return await running_requests() == 0

    await eventually(idle)
    asking = asyncio.create_task(ask())
    assert await eventually(running_requests)
    asking.cancel()
    assert await eventually(idle, seconds=10)
