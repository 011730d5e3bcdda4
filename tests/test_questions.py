"""The scripts that build the recipes' questions, and how a recipe uses them."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.grading import grade_by_rules, is_field_right
from credence.answers.question import Question
from credence.answers.reply import Reply, ToolCall
from credence.data.collector import Collector
from credence.data.selection import questions_of
from credence.data.source import Source
from credence.engines.base import message_text
from credence.errors import CredenceError
from credence.training.plan import plan_requests
from credence.training.recipe import Recipe, load_recipe
from credence.training.rollouts import RolloutCollector
from questions import checked, downloads
from questions.catalogue import build
from questions.grade_programs import passes
from questions.tools import bfcl_requests
from questions.wording import as_typed
from support import ROOT, recipe_of, user
from test_fitting import FailingStates, write_rows

TOOLS = [{"type": "function", "function": {"name": "weather"}}]


def reply_with(question):
    """What a model that knew the answer would say."""
    if not question.answers:
        return Reply("The text does not say." if question.has_sources else "Which order do you mean?")
    if question.task == "json" and "tools" in question.request:
        call = json.loads(question.answers[0])
        return Reply("", (ToolCall(call["name"], json.dumps(call["arguments"])),))
    return Reply(question.answers[0])


@pytest.mark.parametrize("name", ["policies", "records", "unknowable", "actions", "tickets", "extraction"])
def test_each_generated_question_is_valid_and_accepts_its_own_answer(name):
    questions = [Question.model_validate(q.model_dump()) for q in build(name, ROOT, 200)]
    assert [q.question for q in questions if not grade_by_rules(q, reply_with(q))] == []
    assert not any(
        grade_by_rules(question, Reply("Purple, I am afraid.")) for question in questions if question.answers
    )
    assert build(name, ROOT, 50) == build(name, ROOT, 200)[:50]


def test_a_policys_answer_is_shown_in_every_layout_and_some_are_absent():
    places = set()
    for question in (questions := build("policies", ROOT, 300)):
        shown = {
            m["role"]: message_text(m)
            for m in question.messages[::-1]
            if question.passages[0][:25] in message_text(m)
        }
        places |= shown.keys() | question.request.keys()
        assert all(a in " ".join(question.passages) or a in ("yes", "no") for a in question.answers)
    assert places == {"system", "user", "tool", "tools", "documents"}
    assert 0.1 < sum(not question.answers for question in questions) / 300 < 0.3


@given(st.integers(0, 10**6))
def test_careless_typing_spares_names_numbers_and_slots(seed):
    typed = as_typed("Please refund {amount} to Priya for order 4417", random.Random(seed)).lower()
    assert all(part in typed for part in ("{amount}", "priya", "4417"))


def test_a_generated_set_comes_from_a_local_copy_and_an_unknown_one_is_named(tmp_path):
    write_rows(tmp_path / "nq_open.train.jsonl", [{"question": f"Q{n}?", "answers": ["a"]} for n in range(5)])
    first, rest = (
        questions_of(Source(data="generated:nq_open", **s), tmp_path) for s in ({"questions": 2}, {"skip": 2})
    )
    assert sorted(q.question for q in first + rest) == [f"Q{n}?" for n in range(5)]
    with pytest.raises(CredenceError, match=r"generated:nq\. There is no such set.* nq_open"):
        questions_of(Source(data="generated:nq"), tmp_path)


def test_a_recipe_scales_the_one_that_it_extends_and_fills_what_sources_leave_open(tmp_path):
    sources = '[[sources]]\ndata = "{model}.csv"\nquestions = 50\n[[sources]]\ndata = "b.csv"\nsamples = 7'
    (tmp_path / "base.toml").write_text(f"[each]\nsamples = 1\nmax_tokens = 9\n{sources}")
    (tmp_path / "own.toml").write_text('extends = "base.toml"\nscale = 0.1\n[each]\nmax_tokens = 5')
    (recipe := load_recipe(tmp_path / "own.toml")).for_model("m")
    found = [(s.data, s.questions, s.samples, s.max_tokens) for s in recipe.sources]
    assert found == [("m.csv", 5, 1, 5), ("b.csv", None, 7, 5)]


async def test_an_optional_source_may_be_missing_or_refused(tmp_path, embedded, store, caplog):
    plain = {"question": "Why?", "answers": ["So"]}
    write_rows(tmp_path / "q.jsonl", [plain, plain | {"question": "How?", "tools": TOOLS}])
    sources = [Source(data=name, optional=True, samples=0, max_tokens=2) for name in ("q.jsonl", "no.jsonl")]
    [model] = await embedded.models()
    collector = RolloutCollector(Collector(embedded, model, store), FailingStates(9))
    [rollout] = await collector.collect(plan_requests(recipe_of(sources), tmp_path), 2)
    assert rollout.ask.question.question == "Why?"
    assert "goes on without no.jsonl" in caplog.text
    assert "Requests of q.jsonl are left out" in caplog.text


def test_a_family_is_out_of_scope_only_where_no_source_covers_it(tmp_path):
    write_rows(tmp_path / "q.jsonl", [{"question": "Sort it.", "answers": ["sorted"], "domain": "Python"}])
    asks = plan_requests(Recipe(sources=[Source(data="q.jsonl")], out_of_scope={"requests": 30}), tmp_path)
    families = {ask.question.domain for ask in asks if ask.source.use == "scope"}
    assert ("Python" in families, "code" in families) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"city": "New York"}, True),
        ({"city": "NYC", "days": [1, 2]}, True),
        ({"city": "NYC", "days": [2]}, False),
        ({"city": "York"}, False),
        ({"days": [1, 2]}, False),
        ({"city": "NYC", "unit": "C"}, False),
    ],
)
def test_a_call_may_have_other_right_values_and_optional_arguments(monkeypatch, arguments, right):
    """From a row as BFCL publishes it, to a grade."""
    function = {
        "name": "sky.weather",
        "parameters": {"type": "dict", "properties": {"type": {"type": "float"}}},
    }
    truth = {"sky.weather": {"city": ["New York", "NYC"], "days": ["", [1, 2]], "unit": [""]}}
    row = {"id": 1, "question": [user("Rain?")], "function": [function], "ground_truth": [truth]}
    monkeypatch.setattr(downloads, "fetch", lambda address: json.dumps(row).encode())
    public = type("Public", (), {"part": lambda *_: downloads.download("bfcl")})()
    question, reply = (
        bfcl_requests(public, False)[0],
        Reply("", (ToolCall("sky_weather", json.dumps(arguments)),)),
    )
    assert question.request["tools"][0]["function"]["parameters"]["properties"] == {
        "type": {"type": "number"}
    }
    assert grade_by_rules(question, reply) is right
    if city := arguments.get("city"):
        assert is_field_right(question, "/0/city", city, reply) == (city != "York")


def test_where_no_tool_should_be_called_a_call_is_wrong():
    question = Question(question="Book me a table.", answers=[], request={"tools": TOOLS})
    assert grade_by_rules(question, Reply("Which restaurant, and when?"))
    assert not grade_by_rules(question, Reply("", (ToolCall("weather", "{}"),)))


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("Here:\n```python\ndef f(x):\n    return x + 1\n```\nDone.", True),
        ("def f(x): return x", False),
        ("raise SystemExit(0)", False),
        ("def f(x): return len(bytes(2**31)) and x + 1", False),
        ("def f(x):\n    with open('a', 'w') as file: file.write('a')\n    return x + 1", False),
    ],
)
def test_a_program_is_right_only_if_it_passes_within_the_limits(reply, right):
    assert passes(reply, {"tests": "assert f(1) == 2"}) is right


@pytest.mark.parametrize(
    ("query", "ordered", "right"),
    [
        ("b, a FROM t", True, True),
        ("* FROM t ORDER BY -a", False, True),
        ("* FROM t ORDER BY -a", True, False),
    ],
)
def test_a_query_is_right_if_it_gives_the_same_rows(query, ordered, right):
    check = {
        "script": "CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 'x'), (2, 'y');",
        "sql": "SELECT * FROM t",
    }
    assert passes(f"SELECT {query};", check | {"ordered": ordered}) is right


def test_marked_answers_are_read_as_their_authors_publish_them(monkeypatch):
    facts = [("Ann sings.", "S"), ("She is Danish.", "NS")]
    sentences = [{"text": text, "human-atomic-facts": [{"label": label}]} for text, label in facts]
    biography = {"input": "Question: Who is Ann?", "topic": "Ann", "output": "Ann sings. She is Danish."}
    lines = "\n".join(json.dumps(biography | {"annotations": found}) for found in (sentences, None))
    table = "knowledge\tmessage\tresponse\tbegin_label\nTea is hot\tTea?\tIt is cold\tNot fully attributable"
    monkeypatch.setattr(downloads, "fetch", lambda name: (table if ".tsv" in name else lines).encode())
    public = type("Public", (), {"part": lambda _, name, unseen: downloads.download(name)})()
    found = checked.biographies(public, False) + checked.dialogue_replies(public, False)
    assert {(q.question, *(q.reply[slice(*span)] for span in q.spans)) for q in found} == {
        ("Who is Ann?", "She is Danish."),
        ("Tea?", "It is cold"),
    }


def test_a_call_is_no_answer_where_the_row_leaves_it_open():
    asked, reply = (
        {"question": "Capital?", "answers": ["Berlin"]},
        Reply("", (ToolCall("f", '{"a": "Berlin"}'),)),
    )
    requests = [{}, {"tools": [{}], "tool_choice": "required"}, {"tools": [{}]}]
    assert [grade_by_rules(Question(**asked, request=r), reply) for r in requests] == [True, True, False]
