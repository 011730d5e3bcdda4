"""A request template's slots are filled, or the template is refused."""

import json

import pytest

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.data.template import load_template
from credence.errors import CredenceError

QUESTION = Question(question="Why {context}?", answers=["So"], context="Text.")
WHOLE = "Text.\n\nQuestion: Why {context}?"


def filled(tmp_path, messages, question=QUESTION):
    (tmp_path / "t.json").write_text(json.dumps({"messages": messages}))
    return load_template(tmp_path / "t.json").chat(question)


@pytest.mark.parametrize(
    ("template", "asked"),
    [
        (chat(None, "Q: {Question}"), chat(None, f"Q: {WHOLE}")),
        (chat(None, '{{ question }} As {"a": {"b": 1}}'), chat(None, WHOLE + ' As {"a": {"b": 1}}')),
        (chat("Use {{context}}", "{question}"), chat("Use Text.", "Why {context}?")),
        (chat("Use {context}", "An old one"), chat("Use Text.", "Why {context}?")),
        (chat("Answer {question}", "Be brief."), chat(f"Answer {WHOLE}", "Be brief.")),
        (chat("Answer {question}"), chat(f"Answer {WHOLE}", WHOLE)),
    ],
)
def test_slots_are_filled_in_any_turn(tmp_path, template, asked):
    assert filled(tmp_path, template) == asked


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (chat(None, "Be brief: {query}"), "has `{query}`, but no turn has `{question}`"),
        (chat("{context}", "{question}"), "--column context="),
        (chat(None, ["Who?"]), "messages.0.content"),
    ],
)
def test_a_template_that_cannot_be_filled_names_the_cause(tmp_path, template, cause):
    with pytest.raises(CredenceError, match=cause):
        filled(tmp_path, template, Question(question="Why?", answers=["So"]))


def test_another_slot_is_sent_with_a_warning(tmp_path, caplog):
    assert filled(tmp_path, chat("For {name}", "{question}")) == chat("For {name}", WHOLE)
    assert "{name}" in caplog.text
