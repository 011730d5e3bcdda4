"""Question files as publishers, Windows and spreadsheets write them."""

import csv
import datetime
import gzip
import json

import datasets
import numpy as np
import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credence.answers.question import Question, sample_questions
from credence.data.files.cells import unpacked
from credence.data.files.loading import load_questions
from credence.data.files.tables import Layout
from credence.data.source import Source
from credence.errors import CredenceError
from credence.training.plan import plan_requests
from questions import downloads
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
        ("q.jsonl.gz", gzip.compress(json.dumps(ROWS).encode(), mtime=0)),
        (
            "q.csv.GZ",
            gzip.compress('question,answers\n"Où, then?",Paris|Lutèce\nWhen?,1889'.encode(), mtime=0),
        ),
        ("q.jsonl", [row | {"documents": "handbook.pdf", "tools": 2} for row in ROWS]),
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
        ("q.jsonl", [ROW, {"answers": ["x"]}], "line 2: there is no `question`"),
        ("q.jsonl", [ROW, ROW | {"answers": []}], "line 2: `answers` is empty"),
        ("q.jsonl", [ROW, ROW | {"task": "essay"}], "line 2: `task`"),
        ("q.jsonl", [ROW, ROW | {"task": "math"}], "line 2: .*must be formulas, or numbers"),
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
        ("q.csv", "question,answer\n" + "Sum?,7\n" * 9 + "Sum?,1 23\n", "line 11: .*`1 23`"),
        ("q.csv", "question;answer\nSum?;7\nSum?;1.250\n", "line 3: .*`1.250` is not plainly one"),
        ("q.csv", "question,context,answer\nWho?,A text.\n", "line 2: a cell is missing"),
        ("q.jsonl", [ROW | {"choices": list("CDKE"), "answers": "C"}], "row 1: .*letter or its text"),
        ("q.jsonl", [ROW | {"choices": [{"label": "A", "text": "a"}, "b"]}], "row 1: `choices` must be"),
        ("q.jsonl", [ROW | {"choices": ["b", {"label": "A", "text": "a"}]}], "row 1: `choices` must be"),
        ("q.jsonl", [ROW | {"messages": user(["Who?"])}], "row 1: `messages.0.content`"),
        ("q.jsonl", [ROW | {"messages": user(5)}], "row 1: `messages.0.content`"),
        ("q.jsonl", [ROW | {"context": "\ud83d"}], "row 1: .*surrogates"),
        ("q.jsonl", [ROW | {"tools": ["hammer"]}], "row 1: `tools` is not valid in a request"),
        ("q.jsonl", [ROW | {"contexts": [{"text": "a"}]}], "--column context=contexts.FIELD"),
        ("q.jsonl.gz", gzip.compress(json.dumps(ROW).encode(), mtime=0)[:-9], "Cannot read"),
        ("q.csv", "question,answer\nWhy?,#DIV/0!\n", "a missing value"),
        ("q.csv", "question,answer\nSum?,7\nTotal,7\n", "line 3: this looks like a row of totals"),
        ("q.csv", "Why?,Because\n", "no header"),
        ("q.xlsx", "not a workbook", "Cannot read"),
        ("q.parquet", "not Parquet", "Cannot read"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(CredenceError, match=cause):
        load(tmp_path, name, content)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[0, 1]"], [("short", "[0, 1]")]),
        (["7", "4.2E+01", "1e-3", "−5"], [("math", n) for n in ("7", "42", "0.001", "-5")]),
        (["1945"] * 9 + ["Ada"], [("math", "1945")] * 9 + [("short", "Ada")]),
        (["2.5", "1.250"], [("math", "2.5"), ("math", "1.250")]),
    ],
)
def test_the_file_settles_how_an_answer_is_graded(tmp_path, cells, expected):
    found = load(tmp_path, "q.csv", "question;answer\n" + "".join(f"Q?;{cell}\n" for cell in cells))
    assert [(q.task, *q.answers) for q in found] == expected


def test_a_math_answer_may_be_a_formula_or_have_a_unit(tmp_path):
    answers = [r"\frac{\sqrt{3}}{2}", "x^2+1", "7 minutes"]
    rows = [{"question": "What?", "answer": answer, "task": "math"} for answer in answers]
    assert [(q.task, *q.answers) for q in load(tmp_path, "q.jsonl", rows)] == [("math", a) for a in answers]


@pytest.mark.parametrize(("other", "label"), [("B", "C"), ("tin", "A")])
def test_other_rows_settle_whether_an_answer_is_a_letter_or_a_text(tmp_path, other, label):
    rows = [
        {"question": "Vitamin?", "choices": list("CDKE"), "answer": "C"},
        {"question": "Which?", "choices": ["wood", "tin"], "answer": other},
    ]
    assert [q.answers for q in load(tmp_path, "q.jsonl", rows)] == [[label], ["B"]]


def test_a_workbook_keeps_its_percentages_and_loses_no_sheet_silently(tmp_path, caplog):
    book = openpyxl.Workbook()
    for cells in (["question", "answer"], ["Share?", 0.25], ["Half?", 0.5]):
        book.active.append(cells)
    book.active["B2"].number_format = "0%"
    more = book.create_sheet("More")
    more.append(["Question", "Anwser"])
    book.save(tmp_path / "q.xlsx")
    assert [q.answers for q in load_questions(tmp_path / "q.xlsx")] == [["25%"], ["0.5"]]
    assert "the sheet More" in caplog.text
    more.append(["Why?", "So"])
    book.save(tmp_path / "q.xlsx")
    with pytest.raises(CredenceError, match="sheet More, row 1 looks like a misspelt header"):
        load_questions(tmp_path / "q.xlsx")


def test_a_column_may_be_a_path_into_objects_lists_and_json_cells(tmp_path):
    row = {
        "case": {"Turns": ["Hi", "Who?"]},
        "gold": '{"by": {"name": "Ada"}}',
        "hits": [{"t": "a"}, {"t": "b"}],
    }
    columns = {"question": "case.turns[-1]", "answers": "gold.by.name", "context": "hits.t"}
    with (tmp_path / "q.csv").open("w") as file:
        csv.writer(file).writerows([row, row.values()])
    expected = [Question(question="Who?", answers=["Ada"], context="a\n\nb", passages=["a", "b"])]
    assert load(tmp_path, "q.jsonl", [row], columns=columns) == expected
    assert load_questions(tmp_path / "q.csv", Layout(columns)) == expected
    with pytest.raises(CredenceError, match=r"no column `gold\.by\.age`"):
        load(tmp_path, "q.jsonl", [row], columns=columns | {"answers": "gold.by.age"})


def test_rows_keep_their_request_fields_and_may_end_in_a_tool_result(tmp_path):
    fields = {
        "tools": [{"type": "function"}],
        "documents": [{"text": "a"}],
        "response_format": {"type": "text"},
    }
    chats = [[*user("Où?"), {"role": "assistant"}, {"role": "tool", "content": text}] for text in "ab"]
    rows = [{"messages": chat, "answer": "a", "model": "m"} | fields for chat in chats]
    found = load(tmp_path, "q.jsonl", [*rows, rows[0] | {"documents": '[{"text": "b"}]'}])
    assert [(q.question, q.messages, q.settings) for q in found[:2]] == [("Où?", c, fields) for c in chats]
    assert len(sample_questions(found, None)) == 3


def test_repeated_rows_stay_only_where_their_grades_differ(tmp_path):
    content = "question,reply,right\n" + "Why?,So,yes\n" * 9 + "Why?,So,no\n" + "How?,So,no\n" * 3
    chosen = sample_questions(load(tmp_path, "q.csv", content), 2)
    assert sorted((q.question, q.right) for q in chosen) == [
        ("How?", False),
        ("Why?", False),
        *[("Why?", True)] * 9,
    ]


def test_a_question_keeps_the_names_that_released_adapters_know_it_by(tmp_path):
    chat = [{"role": "system", "content": "Ours."}, *user("Où?")]
    rows = [ROW | {"context": "A text."}, {"messages": chat, "answer": "Paris", "tools": [{}]}]
    assert [q.fingerprint for q in load(tmp_path, "q.jsonl", rows)] == ["771f5b9c4e", "03e2260220"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("a1 ,'\"[]\\\né", min_size=1).map(lambda text: f"x{text}x"), min_size=1, unique=True))
def test_any_list_survives_being_printed_by_numpy(texts):
    array = np.array(texts, dtype=object)
    assert unpacked(str(array)) == unpacked(str({"text": array}))["text"] == texts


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


def test_the_default_recipes_sets_load_from_local_data_sets_of_the_hubs_layouts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    for name in "triviaqa nq_open squad arc_easy commonsenseqa gsm8k".split():
        folder, _, config = downloads._ON_THE_HUB[f"{name}.train"].partition("?config=")
        row, expected = ON_THE_HUB[folder.split("/")[1]]
        (tmp_path / folder).mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / folder / "train.parquet")
        configs = [
            {"config_name": config or "default", "data_files": [{"split": "train", "path": "train.parquet"}]}
        ]
        (tmp_path / folder / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
        assert [Question(**found) for found in downloads.download(f"{name}.train")] == [expected]
