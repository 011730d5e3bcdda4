"""Other tools' exports are read rightly with no option, or stop with a message that names one."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credence.data.files.loading import load_questions, read_questions
from credence.data.files.tables import Layout
from credence.data.reading import as_understood
from credence.errors import CredenceError

FOLDER = Path(__file__).parent / "cases"
CASES = list(map(json.loads, (FOLDER / "files.jsonl").read_bytes().splitlines()))
CHAT = [{"role": "user", "content": "Who?"}]
SAID = {"role": "assistant", "content": "Ada"}
CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}}
FIND = {"name": "find", "arguments": {"id": 7}}


def written(folder, content):
    path = folder / ("q.csv" if isinstance(content, str) else "q.jsonl")
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def annotation(choice, **more):
    return {"result": [{"from_name": "verdict", "type": "choices", "value": {"choices": [choice]}}]} | more


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["input"]["file"])
def test_cases(case):
    layout = Layout(labelled="flags" not in case["input"])
    first = as_understood(read_questions(FOLDER / case["input"]["file"], layout).questions[0])
    assert {name: first[name] for name in case["expected"]} == case["expected"]


@pytest.mark.parametrize(
    ("content", "more"),
    [
        ({"input": {"messages": CHAT}, "preferred_output": [SAID], "non_preferred_output": []}, {}),
        ({"input": CHAT, "ideal": "Ada"}, {"messages": CHAT}),
        ({"input": CHAT, "expected_output": SAID}, {"messages": CHAT}),
        ({"input": {"text": "Who?", "context": "A."}, "expectedOutput": {"text": "Ada"}}, {"context": "A."}),
        ({"inputs": {"messages": CHAT}, "outputs": {"message": SAID}}, {"messages": CHAT}),
        ("input_question,output_answer\nWho?,Ada", {}),
        (
            {
                "inputs": {"query": "Who?"},
                "outputs": {"answer": "Bo"},
                "reference_outputs": {"answer": "Ada"},
            },
            {},
        ),
        ("user_input,reference_contexts,reference\nWho?,\"['A.', 'B.']\",Ada", {"passages": ["A.", "B."]}),
        (
            "input,actual_output,expected_output,retrieval_context,context\nWho?,Bo,Ada,A.|B.,C.",
            {"passages": ["A.", "B."]},
        ),
        ({"vars": {"query": "Who?"}, "assert": [{"type": "icontains", "value": "Ada"}]}, {}),
        ("question,__expected1,__expected2,__expected3\nWho?,llm-rubric: kind,Ada,is-json", {}),
        ('question,__expected\nWho?,"contains-any: Ada, Bo"', {"answers": ["Ada", "Bo"]}),
        ("question,answers\nWho?,\"{'text': array(['Ada'], dtype=object), 'answer_start': array([4])}\"", {}),
    ],
)
def test_an_export_gives_its_question_and_answer(tmp_path, content, more):
    [question] = load_questions(written(tmp_path, content))
    expected = {"question": "Who?", "answers": ["Ada"], "task": "short", "reply": None} | more
    assert question.model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("row", "accepted"),
    [
        ({"messages": [*CHAT, {"role": "assistant", "tool_calls": [CALL]}]}, [FIND]),
        ({"messages": [*CHAT, {"role": "assistant", "tool_calls": [CALL] * 2}]}, [[FIND] * 2]),
        ({"messages": CHAT, "answer": [FIND] * 2}, [[FIND] * 2]),
        ({"messages": CHAT, "answers": [FIND, [FIND] * 2]}, [FIND, [FIND] * 2]),
        ({"messages": CHAT, "answer": {"id": 7}}, [{"id": 7}]),
    ],
)
def test_accepted_calls_are_json(tmp_path, row, accepted):
    [question] = load_questions(written(tmp_path, row))
    assert (question.task, list(map(json.loads, question.answers))) == ("json", accepted)


def test_each_annotation_that_stands_is_a_row(tmp_path):
    annotations = [annotation("Correct"), annotation("Correct", was_cancelled=True), annotation("Wrong")]
    path = written(tmp_path, {"data": {"question": "Who?", "answer": "Ada"}, "annotations": annotations})
    assert [(q.reply, q.right) for q in load_questions(path)] == [("Ada", True), ("Ada", False)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"question": "Who?", "contexts": ["A."], "answer": "Bo"}, "answer with --column answers="),
        ({"user_input": "Who?", "retrieved_contexts": ["A."], "reference": None}, "`reference`.*--column"),
        ({"input": {"land": "Peru"}, "expectedOutput": "Lima"}, r"input\.land with --column question="),
        ({"input": "Who?", "expectedOutput": {"by": "Ada"}}, r"expectedOutput\.by with --column answers="),
        ({"inputs": {"query": "Who?"}, "outputs": {"answer": "Bo"}, "run_type": "llm"}, "--column answers="),
        ({"custom_id": "1", "body": {"messages": CHAT}}, "--no-labels"),
        ("question,__expected\nWho?,regex: A.a", "`__expected`.*--column"),
        ("question,__expected1,__expected2\nWho?,contains: A,contains: B", "`__expected1`.*--column"),
        ({"data": {"question": "Who?"}, "annotations": [5]}, "Label Studio"),
    ],
)
def test_an_unclear_export_names_the_column_and_the_option(tmp_path, content, cause):
    with pytest.raises(CredenceError, match=cause):
        load_questions(written(tmp_path, content))


NAMES = st.sampled_from(
    "question messages answer answers choices contexts reply right tools task input inputs outputs data "
    "expected_output annotations assert role content text label function tool_calls".split()
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 0.5, "", "A", "user", "[1 2]", "{{a}}", "\ud800", CHAT, SAID, CALL]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(NAMES, VALUES, max_size=3), st.booleans())
def test_any_row_is_read_or_refused_with_a_message(tmp_path_factory, cells, labelled):
    path = written(tmp_path_factory.getbasetemp(), {"question": "Who?", "answer": "A"} | cells)
    try:
        reading = read_questions(path, Layout(labelled=labelled))
        said = reading.summary()
    except CredenceError as error:
        said = str(error)
    assert str(path).encode() in said.encode()
