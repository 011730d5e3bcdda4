"""Reading marked answers, grading sentences, and fitting and measuring their head."""

import json
import random

import pytest

from credence.adapter.format import load_adapter
from credence.answers.entailment import ENTAILMENT
from credence.answers.judge import all_right
from credence.answers.question import Question
from credence.answers.support import is_supported, premise_for
from credence.data.files.loading import load_questions
from credence.data.selection import questions_of
from credence.data.source import Source
from credence.errors import CredenceError
from support import command
from tiny_models import tiny_model, write_log

REPLY = " Oslo 🙂 is a port. It lies in Peru."
WRONG = [(19, 35)]


def written(folder, *rows):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "rows.jsonl"


@pytest.mark.parametrize(
    "marks",
    [
        {"spans": [{"start": 19, "end": 35, "kind": "conflict"}], "task": "qa"},
        {"Spans": "[[19, 35]]"},
        {"hallucinations": ["It lies in Peru."]},
        {
            "sentences": [
                {"text": "Oslo 🙂 is a port.", "right": True},
                {"Text": "It lies in Peru.", "right": "no"},
            ]
        },
    ],
)
def test_marks_are_read_in_each_form(tmp_path, marks):
    [question] = load_questions(written(tmp_path, {"question": "Oslo?", "reply": REPLY} | marks))
    assert (question.task, question.reply, question.spans, question.domain) == (
        "long",
        REPLY,
        WRONG,
        marks.get("task"),
    )


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({"spans": [[19, 99]]}, "do not fit the reply"),
        ({"spans": [{"start": 20, "end": 35, "text": "It lies in Peru."}]}, "Unicode code points"),
        ({"spans": ["Chile"]}, "is not in the reply"),
        ({"spans": ["i"]}, "more than once"),
        ({"spans": [{"from": 1}]}, "needs whole numbers"),
        ({"sentences": [{"text": "It lies in Peru."}]}, "has no grade"),
    ],
)
def test_a_mark_that_cannot_be_placed_is_refused(tmp_path, marks, cause):
    with pytest.raises(CredenceError, match=cause):
        load_questions(written(tmp_path, {"question": "Oslo?", "reply": REPLY} | marks))


def test_columns_of_those_names_mark_nothing_without_a_reply(tmp_path):
    row = {"question": "Where?", "answer": "Oslo", "spans": [[0, 4]], "sentences": ["In Oslo."]}
    [question] = load_questions(written(tmp_path, row))
    assert (question.task, question.answers, question.spans) == ("short", ["Oslo"], None)


def test_long_answers_need_something_to_be_checked_against(tmp_path):
    rows = [{"question": "Summarise it.", "context": "Oslo is a port."}, {"question": "Describe Oslo."}]
    source = Source(data=str(written(tmp_path, *rows)), claims=True)
    with pytest.raises(CredenceError, match=r"Row 2 .* nothing to check"):
        questions_of(source, tmp_path)
    source.labelled = False  # as under a judge
    assert {question.task for question in questions_of(source, tmp_path)} == {"long"}


async def test_what_a_source_leaves_out_is_wrong_and_what_a_reference_leaves_out_is_unchecked():
    text = "Anna Berg was born in Oslo in 1950. She is a dentist."
    asked = {"question": "Who is she?", "task": "long"}
    sentences = ["Anna Berg works as a dentist.", "Anna Berg was born in 1972.", "Anna Berg loves her work."]
    for question, last in (
        (Question(**asked, answers=[], context=text), False),
        (Question(**asked, answers=[text]), None),
    ):
        assert [await is_supported(question, s, ENTAILMENT, None) for s in sentences] == [True, False, last]
    assert [all_right(some) for some in ([True], [True, None], [None, False], [])] == [
        True,
        None,
        None,
        None,
    ]


def test_a_premise_holds_the_subject_and_the_sentence_that_matters():
    filler = " ".join(f"Street {number} was paved long ago." for number in range(300))
    premise = premise_for("Its mayor is Berg.", f"Oslo is a port. {filler} Berg became mayor. {filler}")
    assert premise.startswith("Oslo is a port.")
    assert "Berg became mayor." in premise
    assert len(premise) < 800


def marked_boxes(path, count, first=0):
    """Replies of two sentences, each of which is mostly right where it ends on a fruit."""
    rng = random.Random(first)
    with path.open("w") as file:
        for number in range(first, first + count):
            words = rng.choices(["apple", "pear", "stone", "iron"], [2, 2, 1, 1], k=2)
            said = [
                f"The {place} holds <i>{word}." for place, word in zip(("top", "base"), words, strict=True)
            ]
            wrong = [
                s
                for s, w in zip(said, words, strict=True)
                if (w in ("stone", "iron")) == (rng.random() < 0.95)
            ]
            row = {"prompt": f"Describe box {number}.", "response": " ".join(said), "spans": wrong}
            print(json.dumps(row), file=file)
    return path


async def test_a_head_is_added_from_marks_adapted_and_measured(tmp_path, capsys, monkeypatch):
    (tmp_path / "contrast.toml").write_text(
        '[out_of_scope]\nrequests = 0\n[[sources]]\ndata = "generated:facts"\nquestions = 40\ncontrast = true'
    )
    monkeypatch.setattr("credence.training.run.RECIPES", tmp_path)
    common = ["--run-file", tmp_path / "run", "--model", tiny_model("qwen3", tmp_path / "model")]

    async def fit(name, data, *options):
        await command("fit", "--data", data, "--out", tmp_path / name, "--out-of-scope", 0, *common, *options)
        return load_adapter(tmp_path / name)

    with pytest.raises(CredenceError, match="give --from"):
        await fit("alone", marked_boxes(tmp_path / "marks.jsonl", 260))
    base = await fit("base", write_log(tmp_path / "log.jsonl", 220))
    added = await fit("added", tmp_path / "marks.jsonl", "--from", tmp_path / "base")
    adapted = await fit(
        "adapted", marked_boxes(tmp_path / "few.jsonl", 120, 500), "--from", tmp_path / "added"
    )
    assert added.tap.heads["answer"] == adapted.tap.heads["answer"] == base.tap.heads["answer"]
    assert adapted.tap.heads["claim"].long_test == added.tap.heads["claim"].long_test
    assert adapted.tap.heads["claim"].rows != added.tap.heads["claim"].rows
    anew = await fit(
        "anew", tmp_path / "marks.jsonl", "--from", tmp_path / "adapted", "--head", "claim", "--anew"
    )
    assert (anew.tap.heads["claim"].rows, anew.fitting["from"]) == (added.tap.heads["claim"].rows, adapted.id)
    for name, options in {"more": [], "again": ["--head", "answer", "--anew"]}.items():
        log = write_log(tmp_path / "later.jsonl", 220, 2000)
        later = await fit(name, log, "--from", tmp_path / "added", *options)
        assert (later.tap.heads["claim"], later.tap.long) == (added.tap.heads["claim"], added.tap.long)
        assert (later.claim_prior, later.knows_writer) == (added.claim_prior, True)
        assert [each.use for each in later.data] == ["answers", "claims", "contrast"]
    assert later.readouts["answer"].rows != base.readouts["answer"].rows
    await command(
        "eval", "--data", write_log(tmp_path / "t.jsonl", 20, 3000), "--adapter", tmp_path / "again", *common
    )
    capsys.readouterr()
    options = ["--adapter", tmp_path / "adapted", "--json", "--report", tmp_path / "report.html"]
    await command("eval", "--data", marked_boxes(tmp_path / "test.jsonl", 60, 1000), *common, *options)
    [result] = json.loads(capsys.readouterr().out)["results"]
    [claims] = result["claims"]
    assert (claims["answers"], result["answers"], result["uncalibrated"]) == (120, 60, 0)
    assert min(claims["auroc"], result["auroc"]) > 0.8
    page = (tmp_path / "report.html").read_text()
    assert 'class="claim wrong"' in page
    assert "<i>" not in page
