"""Question files as publishers, Windows and spreadsheets write them."""

import csv
import datetime
import json

import datasets
import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.question import Question
from credence.data.files.loading import load_questions
from credence.data.files.tables import Layout
from credence.data.selection import load_source
from credence.data.source import Source
from credence.errors import CredenceError
from credence.shipped import RECIPES
from credence.training.plan import plan_requests
from credence.training.recipe import load_recipe
from support import recipe_of, user

ROW = {"question": "Où?", "answers": ["Paris"]}
CLEAN = [
    Question(question="Où, then?", answers=["Paris", "Lutèce"]),
    Question(question="When?", answers=["1889"]),
]
ROWS = [{"question": q.question, "answers": q.answers} for q in CLEAN]
METAL = Question(
    question="Which?",
    answers=["B"],
    task="choice",
    choices=[{"label": "A", "text": "wood"}, {"label": "B", "text": "tin"}],
)


def load(tmp_path, name, content, **layout):
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_questions(tmp_path / name, Layout(**layout))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", ROWS),
        ("q.json", ROWS),
        ("q.json", json.dumps(ROWS)),
        ("q.json", json.dumps({"version": 1, "data": ROWS}, indent=2)),
        (
            "q.jsonl",
            '\ufeff{"Question": "Où, then? ", "ANSWERS": "Paris|Lutèce"}\r\n\r\n'
            '{"prompt": "When?", "gold": 1889}',
        ),
        ("q.csv", 'question,answers\n"Où, then?",Paris; Lutèce\nWhen?,1889\n'),
        (
            "Q.CSV",
            "\ufeffOur quiz;;\r\n;;\r\nID;QUESTION;Correct Answers\r\n"
            '1;Où, then?;"Paris;Lutèce"\r\n\r\n2;When?;1889;;\r\n',
        ),
        ("q.tsv", "question\tanswer\nOù, then?\t['Paris', 'Lutèce']\nquestion\tanswer\nWhen?\t1889\n"),
        (
            "q.csv",
            "Question,Best Answer,Correct Answers,Incorrect Answers\n"
            '"Où, then?",Paris,Lutèce; Paris,Rome\nWhen?,1889,,1900\n',
        ),
    ],
)
def test_a_text_file_reads_like_the_clean_one(tmp_path, name, content):
    assert load(tmp_path, name, content) == CLEAN


def test_a_listed_answer_may_look_like_a_missing_value(tmp_path):
    assert load(tmp_path, "q.jsonl", [ROW | {"answers": ["N/A"]}])[0].answers == ["N/A"]


def test_named_columns_and_another_encoding(tmp_path):
    content = "Frage;Lösung;answer\nOù, then?;['Paris', 'Lutèce'];Rome\nWhen?;1889;1900\n".encode("cp1252")
    columns = {"question": "frage", "answers": "Lösung"}
    assert load(tmp_path, "q.csv", content, columns=columns, encoding="cp1252") == CLEAN
    with pytest.raises(CredenceError, match="--encoding"):
        load(tmp_path, "q.csv", content, columns=columns)


def test_a_workbook_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Quiz")
    for cells in (
        ["Our quiz"],
        [],
        [None, "Question", "Answers"],
        [None, "Où, then?", "Paris|Lutèce"],
        [None, "When?", 1889],
    ):
        sheet.append(cells)
    book.save(tmp_path / "q.xlsx")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "q.parquet")
    assert load_questions(tmp_path / "q.xlsx") == load_questions(tmp_path / "q.parquet") == CLEAN
    sheet.append([None, "Since?", datetime.date(1972, 12, 1)])
    book.save(tmp_path / "q.xlsx")
    with pytest.raises(CredenceError, match="sheet Quiz, row 6: `1972-12-01` is neither text nor a number"):
        load_questions(tmp_path / "q.xlsx")


@given(
    st.lists(st.text('ab ,;"\n\t|é', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path_factory, texts, separator):
    path = tmp_path_factory.mktemp("csv") / "q.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [("question", "answer"), *zip(texts, texts, strict=True)]
        )
    assert [(q.question, *q.answers) for q in load_questions(path)] == list(zip(texts, texts, strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "q.jsonl",
            [{"question": {"stem": "Which?", "choices": METAL.model_dump()["choices"]}, "answerKey": "B"}]
            * 2,
        ),
        (
            "q.jsonl",
            [{"question": "Which?", "options": ["wood", "tin"], "answer": answer} for answer in ("Tin", 2)],
        ),
        ("q.csv", "Which?,wood,tin,B\nWhich?,wood,tin,b\n"),
        ("q.csv", "question,Option A,Option B,answer\n" + "Which?,wood,tin,B\n" * 2),
    ],
)
def test_options_in_any_layout(tmp_path, name, content):
    assert load(tmp_path, name, content) == [METAL] * 2


def test_numbers_are_graded_as_numbers_and_a_chat_is_asked_as_it_is(tmp_path):
    chat = [{"role": "system", "content": "Ours."}, *user("Sum?")]
    load(tmp_path, "q.jsonl", [{"messages": chat, "answer": "3 + 4 = 7\n#### 1,007"}])
    [ask] = plan_requests(recipe_of([Source(data="q.jsonl")]), tmp_path)
    assert (ask.messages, ask.question.answers, ask.question.task) == (chat, ["1,007"], "math")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.jsonl", [ROW, {"answers": ["x"]}], "line 2 has no `question`"),
        ("q.jsonl", [ROW, ROW | {"answers": []}], "line 2: `answers` is empty"),
        ("q.jsonl", [ROW, ROW | {"task": "essay"}], "line 2: `task`"),
        ("q.jsonl", [ROW, ROW | {"task": "math"}], "line 2: .*must be numbers"),
        ("q.jsonl", [ROW, ROW | {"task": "choice"}], "line 2: .*go together"),
        ("q.jsonl", [ROW, ROW | {"choices": ["Rome", "Oslo"]}], "line 2: .*labels"),
        ("q.jsonl", [ROW | {"choices": ["a", "b", "c"], "answers": 1}] * 2, "line 1: .*from 0 or from 1"),
        ("q.jsonl", json.dumps(ROW) + "\n{oops\n", "line 2 is not valid JSON"),
        ("q.jsonl", [], "holds no questions"),
        ("q.csv", 'question,answer\n"Two\nlines",a\nWhere, then?,b\n', "line 4 has 3 cells"),
        ("q.csv", 'question,answer\n"Unclosed,a\nNext,b\n', "line 2: a quotation mark"),
        ("q.csv", "question,answer\nWhy?,\n", "line 2: `answers` is empty"),
        ("q.csv", "question;answer\nSum?;7\nSum?;1,234\n", "line 3: .*`1,234` is not plainly one"),
        ("q.csv", "question,answer,reference\nWhy?,a,b\n", "both `answer` and `reference`"),
        ("q.csv", "question,answer,Answer\nWhy?,a,b\n", "two columns are named"),
        ("q.csv", "question,answer,is_correct\nWhy?,a,0\nHow?,b,maybe\n", "line 3: .*right or wrong"),
        ("q.csv", "question,answer,is_correct\nWhy?,a,\n", "line 2: .*right or wrong"),
        ("q.csv", "question,correct\nWhy?,Because\n", "answers=correct"),
        ("q.csv", "question\nWhy?\n", "--no-labels"),
        ("q.csv", "question,answer\n" + "Sum?,7\n" * 9 + "Sum?,about 4\n", "line 11: .*`about 4`"),
        ("q.csv", "question,answer\nWhy?,#DIV/0!\n", "a missing value"),
        ("q.csv", "question,answer\nSum?,7\nTotal,7\n", "line 3 looks like a row of totals"),
        ("q.csv", "Why?,Because\n", "no header"),
        ("q.xlsx", "not a workbook", "Cannot read"),
        ("q.parquet", "not Parquet", "Cannot read"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(CredenceError, match=cause):
        load(tmp_path, name, content)


OPTIONS = {"question": "Which?", "choices": {"label": ["A", "B"], "text": ["wood", "tin"]}, "answerKey": "B"}
ON_THE_HUB = {
    "trivia_qa": (
        {
            "question": "Où, then?",
            "question_id": "1",
            "answer": {"aliases": ["Lutèce", "Paris"], "value": "Paris"},
        },
        CLEAN[0],
    ),
    "nq_open": ({"question": "Où, then?", "answer": ["Paris", "Lutèce"]}, CLEAN[0]),
    "squad_v2": (
        {"title": "T", "context": "A text.", "question": "Who?", "answers": {"text": [], "answer_start": []}},
        Question(question="Who?", answers=[], context="A text."),
    ),
    "ai2_arc": (OPTIONS, METAL),
    "commonsense_qa": (OPTIONS | {"question_concept": "metal"}, METAL),
    "gsm8k": (
        {"question": "Sum?", "answer": "<<3+4=7>>\n#### 7"},
        Question(question="Sum?", answers=["7"], task="math"),
    ),
}


def test_the_default_recipe_loads_from_local_data_sets_of_the_hubs_layouts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    recipe, expected = load_recipe(RECIPES / "default.toml"), {}
    for source in recipe.sources:
        if source.data.startswith("hf://") and source.data not in expected:
            name, _, config = source.data.removeprefix("hf://").partition("?config=")
            row, expected[source.data] = ON_THE_HUB[name.split("/")[1]]
            (tmp_path / name).mkdir(parents=True)
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / name / "train.parquet")
            configs = [
                {
                    "config_name": config or "default",
                    "data_files": [{"split": "train", "path": "train.parquet"}],
                }
            ]
            (tmp_path / name / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    asked = {source.data: load_source(source, tmp_path / "elsewhere")[0] for source in recipe.sources}
    assert len(expected) == len(ON_THE_HUB)
    assert {name: asked[name] for name in expected} == expected
