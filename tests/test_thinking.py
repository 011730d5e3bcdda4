"""Models that think: splitting thoughts off, scoring them, ending them early, and labelling them."""

from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.question import Question
from credence.data.collector import Collector
from credence.data.source import Source
from credence.data.thinking import room_for_thoughts
from credence.engines.deltas import Delta, joined
from credence.engines.embedded.choice import Choice, ThoughtTags
from credence.engines.embedded.grammar import Grammars
from credence.engines.embedded.options import Options
from credence.engines.thoughts import CLOSING, OPENING, ThoughtSplitter
from credence.errors import RequestError, UnfitEngine
from credence.scoring.assessment import supplied_answer
from credence.scoring.generation import Generation
from credence.scoring.heads import Span
from credence.scoring.thinking import checkpoints_in
from credence.training.examples import Table
from credence.training.output_embedding import OutputEmbedding
from credence.training.plan import PlannedRequest
from credence.training.rollouts import RolloutCollector
from credence.training.states import TappedStates
from credence.training.thinking import force_answers, thought_end_of
from fake_vllm import LAYER
from support import MODEL, chunks_of, eventually, response_events, scripted_api, text_of, user

LINES = [f"{word:.<59}\n" for word in ("Hmm", "Six", "Yes", "Again")]
STOP = {"messages": user("Q"), "confidence": {"stop_thinking_above": 0.8}}


@asynccontextmanager
async def thinking_api(fake, **parts):
    fake.reasoning, fake.text, fake.continuation = "".join(LINES), "It is 7.", "It is 6."
    fake.belief = lambda text: 0.9 if "Six" in text else 0.3
    async with scripted_api(fake, parts) as client:
        yield client


def split(pieces, is_open=False):
    splitter, deltas = ThoughtSplitter(is_open), [Delta(0, piece) for piece in pieces]
    deltas[-1].finish_reason = "stop"
    for delta in deltas:
        splitter.feed(delta)
    whole = joined(deltas)
    return whole.reasoning or "", whole.content or ""


PIECES = st.lists(st.sampled_from(["<", "think", ">", "</", OPENING, CLOSING, "\n", " a", "<b"]), min_size=1)


@given(PIECES, st.booleans())
def test_the_split_does_not_depend_on_chunks_and_leaves_other_replies_alone(pieces, is_open):
    text = "".join(pieces)
    thought, _, answer = text.lstrip().removeprefix(OPENING).partition(CLOSING)
    if is_open:
        thought, _, answer = text.partition(CLOSING)
    expected = (thought, answer.lstrip()) if is_open or text.lstrip().startswith(OPENING) else ("", text)
    assert split(pieces, is_open) == split(list(text), is_open) == split([text], is_open) == expected


@pytest.mark.parametrize("scored", [True, False])
async def test_a_vllm_without_a_parser_has_its_thoughts_split_off(fake, scored):
    fake.has_thought_tags, fake.text = True, f"{OPENING}\nSix?\n{CLOSING}\n\nIt is 6."
    request = {"messages": user("Q"), "confidence": scored}
    async with scripted_api(fake) as client:
        [choice] = (await client.call("chat/completions", request))["choices"]
        chunks = await chunks_of(client, request | {"stream": True})
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("\nSix?\n", "It is 6.")
    assert text_of(chunks) == "It is 6."
    assert not scored or [segment["end"] for segment in choice["confidence"]["segments"]] == [8]


async def test_thoughts_that_the_template_opens_need_vllms_parser(fake):
    fake.has_thought_tags, fake.closing = True, f"{OPENING}\n"
    [model] = await fake.engine.models()
    with pytest.raises(UnfitEngine, match="--reasoning-parser"):
        await fake.engine.check(model)
    fake.reasoning, fake.text = "Hmm", ""
    await fake.engine.check(model)
    assert await room_for_thoughts(fake.engine, model, {}) == model.context_length // 2
    fake.reasoning, fake.text = "", "391"
    assert await room_for_thoughts(fake.engine, model, {}) == 0


@pytest.mark.parametrize("prompt_opens", [False, True])
@pytest.mark.parametrize("special", [False, True])
def test_the_embedded_engine_lets_a_model_think_before_a_schema_holds(prompt_opens, special):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens([OPENING, CLOSING], special)
    tags = ThoughtTags(*tokenizer.convert_tokens_to_ids([OPENING, CLOSING]))
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": [6]}}}
    grammar = Grammars(tokenizer, len(tokenizer)).compile(schema, None)
    options, ends = Options(model="", messages=[], temperature=0), frozenset([tokenizer.eos_token_id])
    wanted = tokenizer.encode(f"{OPENING}Say seven.{CLOSING}Seven it is, then.")
    prompt, deltas = [1, *wanted[:prompt_opens]], []
    choice = Choice(0, options, prompt, 30, tokenizer.backend_tokenizer, ends, grammar, None, tags)
    for token in wanted[prompt_opens:]:
        if not (deltas and deltas[-1].finish_reason):
            deltas.append(choice.step(torch.zeros(len(tokenizer)).index_fill(0, torch.tensor(token), 9)))
    assert (joined(deltas).reasoning, joined(deltas).content) == ("Say seven.", "6")


@pytest.mark.parametrize("tokens_a_chunk", [1, 50])
async def test_thoughts_end_at_the_first_checkpoint_above_the_threshold(either_signal, tokens_a_chunk):
    fake = either_signal
    fake.tokens_a_chunk, fake.pause = tokens_a_chunk, 0.001
    async with thinking_api(fake) as client:
        reply = await client.call("chat/completions", STOP)
        chunks = await chunks_of(client, STOP | {"stream": True})
        await eventually(lambda: fake.open_streams == 0)
    [choice] = reply["choices"]
    found = choice["confidence"]
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("".join(LINES[:2]), "It is 6.")
    assert [(each["end"], each["score"]) for each in found["thoughts"]] == [(60, 0.3), (120, 0.9)]
    assert (found["stopped_thinking"], found["calibrated"], choice["finish_reason"]) == (True, True, "stop")
    assert fake.continuations[0]["prompt"] == fake.encode("Q" + "".join(LINES[:2]) + "|")
    assert reply["usage"]["completion_tokens"] == {1: 121, 50: 150}[tokens_a_chunk] + len("It is 6.") + 1
    on_the_way = [chunk["choices"][0].get("confidence", {}).get("thoughts", []) for chunk in chunks[:-1]]
    assert [each for some in on_the_way for each in some] == found["thoughts"]
    assert (text_of(chunks), chunks[-1]["choices"][0]["confidence"]) == ("It is 6.", found)


async def test_the_tap_scores_thoughts_unasked_and_nothing_uncalibrated_ends_them(fake):
    fake.taps = True
    async with thinking_api(fake) as client:
        [whole] = (await client.call("chat/completions", {"messages": user("Q")}))["choices"]
        events = await response_events(client.base_url, {"input": "Q"})
        [hot] = (await client.call("chat/completions", STOP | {"temperature": 1.5}))["choices"]
        with pytest.raises(RequestError, match="cannot go with `tools` or a JSON"):
            await client.call("chat/completions", STOP | {"response_format": {"type": "json_object"}})
    assert [each["end"] for each in whole["confidence"]["thoughts"]] == [60, 120, 180]
    scored = [event for event in events if "thoughts" in event.get("confidence", {})]
    assert [event["type"] for event in scored] == ["response.reasoning_text.delta"] * 3
    assert (hot["message"]["content"], hot["confidence"]["stopped_thinking"], fake.reads) == (
        "It is 7.",
        False,
        [],
    )


async def test_an_answer_that_is_cut_in_thought_has_no_score(fake):
    async with thinking_api(fake) as client:
        fake.text, fake.finish_reason = "", "length"
        [choice] = (await client.call("chat/completions", {"messages": user("Q")}))["choices"]
    assert (choice["confidence"]["score"], choice["confidence"]["reason"]) == (None, "truncated")


def test_a_head_pools_thoughts_apart_from_the_answer():
    tokens = [OPENING, "\n", "It", " is", " 6", ".\n", CLOSING, "\n\n", "It", " is", " 6"]
    answer = Generation([1], list(range(11)), [-1.0] * 11, "It is 6", False, tokens, "\nIt is 6.\n")
    assert (answer.thought_tokens, answer.answer_start) == (6, 8)
    rows, surprisal, _ = Span("answer", user("Q"), 0, answer).tap_inputs(np.arange(12.0)[:, None])
    assert (rows.ravel().tolist(), len(surprisal)) == ([4, 9, 10, 11], 3)


async def test_a_checkpoint_is_labelled_by_the_answer_that_is_forced_there(fake, store):
    fake.taps, fake.reasoning, fake.gap, fake.continuation = True, "".join(LINES), "|", "It is 6."
    fake.belief = lambda text: 0.9 if "Six" in text else 0.3
    [model], question = await fake.engine.models(), Question(question="Q", answers=["6"])
    states = TappedStates(fake.engine, model.name, LAYER, OutputEmbedding(np.eye(2)))
    collector = RolloutCollector(Collector(fake.engine, model, store, states.tap), states)
    ask = PlannedRequest(Source(data="q", samples=0, max_tokens=900), question, user("Q"), {}, "calibration")
    drawn = await collector.collect([ask], 1)
    assert thought_end_of(drawn) == fake.encode("|")
    forced = await force_answers(drawn, collector, thought_end_of(drawn), 1)
    assert [(r.answer.reasoning, r.answer.text) for r in forced] == [
        ("".join(LINES[:n]), "It is 6.") for n in (1, 2, 3)
    ]
    table = Table.of("thought", drawn + forced, dict.fromkeys(forced, 1.0))
    assert table.rows("calibration").tolist() == [0, 1, 2]
    assert [table.tap_inputs(row)[0][-1, 0] > 0 for row in range(3)] == [False, True, True]
    logged = replace(ask, question=question.model_copy(update={"reply": "It is 6.", "right": True}))
    assert not await force_answers([replace(drawn[0], ask=logged)], collector, fake.encode("|"), 1)


async def test_a_supplied_answer_follows_the_header_of_an_assistants_turn(fake):
    fake.turn_header = "<final>"
    [model] = await fake.engine.models()
    answer = await supplied_answer(fake.engine, model, {"messages": user("Q")}, "Six", None)
    assert (answer.prompt_ids, answer.token_ids) == (fake.encode("Q<final>"), fake.encode("Six"))


def test_a_long_line_of_thought_has_checkpoints_at_its_sentences():
    tokens = [*[" so"] * 50, " 2", ".", "5", ".", " Wait", *[" so"] * 50, "?", " Yes"]
    assert checkpoints_in(tokens, range(len(tokens) - 1)) == [54, 106]
