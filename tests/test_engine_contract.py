"""What both engines promise, checked on a real model."""

import asyncio
from contextlib import aclosing

import numpy as np
import pytest

from credence.errors import RequestError
from credence.scoring.generation import SCORING_FIELDS, Transcript, generations_in
from support import MODEL, eventually, user

CAPITAL = {
    "model": MODEL,
    "messages": user("What is the capital of France?"),
    "temperature": 0,
    "max_tokens": 30,
}
STORY = {"model": MODEL, "messages": user("Tell me a very long story."), "temperature": 1, "max_tokens": 12}


async def answers(engine, request):
    return generations_in(await engine.complete(request | SCORING_FIELDS))


def generation_of(chunks, prompt_ids):
    transcript = Transcript(prompt_ids)
    for delta in (delta for chunk in chunks for delta in chunk.deltas):
        transcript.feed(delta)
    return transcript.generation()


async def test_lists_its_model(engine):
    [model] = await engine.models()
    assert (model.name, model.root) == (MODEL, MODEL)
    assert model.context_length >= 2048


async def test_an_answer_carries_the_ids_of_its_prompt_and_of_its_text_alone(engine):
    [answer] = await answers(engine, CAPITAL)
    assert "Paris" in answer.text
    assert not answer.truncated
    assert answer.prompt_ids == await engine.tokenize(MODEL, CAPITAL["messages"])
    assert answer.token_ids == await engine.tokenize(MODEL, answer.text)


async def test_a_stream_adds_up_to_the_whole_answer(engine):
    [whole] = await answers(engine, CAPITAL)
    chunks = [chunk async for chunk in engine.stream(CAPITAL | SCORING_FIELDS)]
    streamed = generation_of(chunks, chunks[0].prompt_ids)
    assert len(chunks) > 2
    assert (streamed.text, streamed.token_ids) == (whole.text, whole.token_ids)
    assert streamed.logprobs == pytest.approx(whole.logprobs, abs=1e-3)


async def test_a_read_gives_the_logprob_that_generation_saw_before_temperature(engine):
    [answer] = await answers(engine, STORY | {"temperature": 0.5, "seed": 1})
    *before, last = answer.token_ids
    read = await engine.read(MODEL, answer.prompt_ids + before, [last + 1, last])
    assert read[1] == pytest.approx(answer.logprobs[-1], abs=1e-3)


async def test_an_answer_goes_on_from_its_own_first_tokens(engine):
    [whole] = await answers(engine, CAPITAL)
    given = whole.prompt_ids + whole.token_ids[:3]
    rest = generation_of([c async for c in engine.stream(CAPITAL | SCORING_FIELDS, after=given)], given)
    assert (rest.token_ids, rest.tokens, rest.truncated) == (whole.token_ids[3:], whole.tokens[3:], False)
    assert "".join(whole.tokens[:3]) + rest.text == whole.text
    assert rest.logprobs == pytest.approx(whole.logprobs[3:], abs=1e-3)


async def test_a_choice_is_the_answer_to_a_seed_raised_by_its_index(engine):
    both, [second] = (
        await answers(engine, STORY | {"n": 2, "seed": 7}),
        await answers(engine, STORY | {"seed": 8}),
    )
    assert both[1].text == second.text


async def test_reads_agree_alone_and_in_a_batch(engine):
    rows = list(range(1000, 1128))
    prompts = [await engine.tokenize(MODEL, user(f"What is {n} times {n}?" * n)) for n in range(1, 5)]
    alone = [await engine.read(MODEL, prompt, rows, "alone") for prompt in prompts]
    batched = await asyncio.gather(*(engine.read(MODEL, prompt, rows, "batch") for prompt in prompts))
    np.testing.assert_allclose(batched, alone, atol=1e-2)
    assert np.std(np.subtract(alone[0], alone[1])) > 0.05


async def test_a_seed_repeats_distinct_samples(engine):
    async def texts(seed):
        return [answer.text for answer in await answers(engine, STORY | {"n": 3, "seed": seed})]

    first, again, other = await asyncio.gather(texts(1), texts(1), texts(2))
    assert first == again != other
    assert len(set(first)) == 3


async def test_several_greedy_choices_are_all_the_greedy_answer(engine):
    [single] = await answers(engine, CAPITAL)
    assert [answer.text for answer in await answers(engine, CAPITAL | {"n": 2})] == [single.text] * 2


async def test_a_stop_string_is_in_neither_the_text_nor_the_tokens_to_read(engine):
    [answer] = await answers(engine, CAPITAL | {"stop": [" is Par"]})
    assert answer.text == "The capital of France"
    assert answer.token_ids == await engine.tokenize(MODEL, answer.text)
    assert answer.truncated


async def test_a_token_limit_keeps_every_token(engine):
    [answer] = await answers(engine, CAPITAL | {"max_tokens": 3})
    assert (len(answer.token_ids), answer.truncated) == (3, True)


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [({"model": "other"}, 404, "other"), ({"messages": user("word " * 9000)}, 400, "context length")],
)
async def test_refuses_before_the_first_chunk(engine, change, status, cause):
    with pytest.raises(RequestError, match=cause) as refusal:
        await anext(engine.stream(CAPITAL | change))
    assert refusal.value.status == status


async def test_closing_a_stream_ends_the_work(engine, running_requests):
    endless = STORY | {"max_tokens": 1900, "n": 2, "logit_bias": {"2": -100}}
    async with aclosing(engine.stream(endless)) as chunks:
        await anext(chunks)
        assert await eventually(running_requests)

    async def idle():
        return await running_requests() == 0

    assert await eventually(idle, seconds=10)
