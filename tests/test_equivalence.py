"""Which replies give the same answer, with the real embedding and entailment models."""

import asyncio
import json
import threading
import time
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credence.answers.embedder import Embedder
from credence.answers.equivalence import Clusters, cluster_numbers
from credence.answers.reply import Reply, ToolCall
from credence.errors import CredenceError
from support import ROOT, user

PAIRS = tomllib.loads((ROOT / "tests/answer_pairs.toml").read_text(encoding="utf-8"))
CASES = list(map(json.loads, (ROOT / "tests/cases/sameness.jsonl").read_text(encoding="utf-8").splitlines()))


async def agree(embedder, question, *messages):
    clusters = Clusters(user(question), embedder)
    a, b = [await clusters.gist(m if isinstance(m, Reply) else Reply(m)) for m in messages]
    return await clusters.agree(a, b)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["fault"])
async def test_a_reported_fault(embedder, case):
    assert await agree(embedder, case["input"]["question"], *case["input"]["replies"]) is case["expected"]


async def test_a_bare_number_does_not_join_two_units():
    replies = map(Reply, ["7", "7 minutes", "7 hours", "420 seconds", "7"])
    assert await cluster_numbers(user("How long does it take?"), list(replies), None) == [0, 0, 1, 0, 0]


async def test_a_huge_question_costs_little():
    messages = user("A. x\n" * 6_000_000 + "Which?\nA. tin\nB. oak")
    start = time.process_time()
    assert all(Clusters(messages, None).among_options for _ in range(32))
    assert time.process_time() - start < 0.1


@pytest.mark.parametrize(("question", "a", "b"), PAIRS["same"])
async def test_the_same_answer_in_other_words(embedder, question, a, b):
    assert await agree(embedder, question, a, b)


@pytest.mark.parametrize(("question", "a", "b"), PAIRS["different"])
async def test_a_near_miss(embedder, question, a, b):
    assert not await agree(embedder, question, a, b)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=30)
@given(json_values, json_values)
def test_json_is_compared_by_value(a, b):
    spaced = f"```json\n{json.dumps({'z': 1.0, 'v': b}, indent=2)}\n```"
    same = asyncio.run(agree(None, "Fill it in.", json.dumps({"v": a, "z": 1}), spaced))
    assert same == (json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True))


async def test_tool_calls_are_compared_by_name_and_arguments():
    def call(name, arguments):
        return Reply("", (ToolCall(name, arguments),))

    assert await agree(None, "Go.", call("f", '{"a":1,"b":2}'), call("f", '{"b": 2, "a": 1}'))
    assert not await agree(None, "Go.", call("f", '{"a":1}'), call("f", '{"a":2}'))
    assert not await agree(None, "Go.", call("f", '{"a":1}'), call("g", '{"a":1}'))
    f, g = ToolCall("f", "{}"), ToolCall("g", "{}")
    assert await agree(None, "Go.", Reply("", (f, g)), Reply("", (g, f)))
    assert not await agree(None, "Go.", Reply("", (f,)), Reply("", (f, g)))


async def test_texts_are_embedded_together_and_off_the_event_loop():
    batches = []

    class Recording(Embedder):
        def _encode(self, texts):
            batches.append((texts, threading.current_thread() is threading.main_thread()))
            return [len(text) for text in texts]

    assert await asyncio.gather(*map(Recording().embed, ["a", "bb", "ccc"])) == [1, 2, 3]
    assert batches == [(["a", "bb", "ccc"], False)]


async def test_a_model_that_does_not_load_is_named(tmp_path):
    with pytest.raises(CredenceError, match=f"needs the model {tmp_path}/absent"):
        await Embedder(str(tmp_path / "absent")).embed("a")
