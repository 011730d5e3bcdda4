"""`eval` leaves out what a fit saw, whether its adapter keeps one fingerprint a question or all."""

import pytest

from credence.answers.question import Question
from credence.data.selection import chosen_from, unseen_questions
from credence.data.source import Source
from credence.errors import CredenceError

ON_PASSAGES = [
    Question(question=f"Question {n}.{k}?", answers=[f"w{n}x"], context=f"On topic{n % 7}: w{n}x. " * 40)
    for n in range(150)
    for k in range(3)
]
OPTIONS = [{"label": "A", "text": "yes"}, {"label": "B", "text": "no"}]
WITH_OPTIONS = [
    Question(question=f"Is {n}?", answers=["A"], task="choice", choices=OPTIONS) for n in range(30)
]


def kept(questions, released):
    return {mark for q in questions for mark in ([q.fingerprint] if released else q.fingerprints)}


def passages(questions):
    return {passage for q in questions for passage in q.passages or [q.context]}


@pytest.mark.parametrize("released", [True, False])
@pytest.mark.parametrize(("fitted", "measured"), [(3000, 3000), (None, 3000), (17500, None), (17500, 900)])
def test_no_passage_of_the_fit_is_measured(fitted, measured, released):
    fit = chosen_from(ON_PASSAGES, Source(data="q", retrieval=fitted, questions=40))
    source = Source(data="q", retrieval=measured, questions=25)
    left = unseen_questions(ON_PASSAGES, source, kept(fit, released))
    assert len(left) == 25
    assert not passages(left) & passages(fit)
    assert not {q.question for q in left} & {q.question for q in fit}


def test_a_new_adapter_knows_its_passages_in_another_file():
    fit = chosen_from(ON_PASSAGES, Source(data="q", retrieval=5000, questions=40))
    reworded = [q.model_copy(update={"question": f"Again: {q.question}"}) for q in ON_PASSAGES]
    left = unseen_questions(reworded, Source(data="q"), kept(fit, released=False))
    assert passages(left) == passages(ON_PASSAGES) - passages(fit)


@pytest.mark.parametrize("released", [True, False])
@pytest.mark.parametrize("measured", [{}, {"supplied": True}, {"supplied": True, "show_options": True}])
def test_a_question_is_seen_with_or_without_its_options(measured, released):
    fit = chosen_from(WITH_OPTIONS, Source(data="q", supplied=True, questions=20))
    left = unseen_questions(WITH_OPTIONS, Source(data="q", questions=10, **measured), kept(fit, released))
    assert len({q.question for q in left} - {q.question for q in fit}) == 10


def test_too_few_passages_for_retrieval_count_as_none():
    with pytest.raises(CredenceError, match="fitted on every question"):
        unseen_questions(
            ON_PASSAGES[:9], Source(data="q", retrieval=900), kept(ON_PASSAGES[:6], released=True)
        )


def test_a_file_that_was_all_seen_is_refused():
    with pytest.raises(CredenceError, match="fitted on every question of q"):
        unseen_questions(WITH_OPTIONS, Source(data="q"), kept(WITH_OPTIONS, released=True))
