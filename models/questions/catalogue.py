"""Every set by its name. One whose name ends in `-unseen` is for measuring, and no recipe fits on it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from credence.answers.question import Question
from credence.errors import CredenceError
from credence.hashing import digest
from questions import (
    checked,
    classification,
    closed_book,
    conversations,
    long_answers,
    passages,
    programs,
    tools,
)
from questions.arithmetic import arithmetic_questions
from questions.company import policy_questions, record_questions, unknowable_questions
from questions.extraction import extraction_tasks
from questions.facts import fact_questions
from questions.out_of_scope import out_of_scope_requests
from questions.public import PublicSets
from questions.word_problems import word_problems

# Each gives as many questions as it is asked for.
_FROM_TEMPLATES: dict[str, Callable[[int], list[Question]]] = {
    "arithmetic": arithmetic_questions,
    "word-problems": word_problems,
    "stories": partial(word_problems, wordings="stories.toml"),
    "extraction": extraction_tasks,
    "extraction-unseen": partial(extraction_tasks, unseen=True),
    "policies": policy_questions,
    "records": record_questions,
    "unknowable": unknowable_questions,
    "actions": tools.action_requests,
    "tickets": classification.ticket_questions,
    "out-of-scope": out_of_scope_requests,
}
_FROM_PUBLIC_SETS: dict[str, Callable[[PublicSets], list[Question]]] = {
    "facts": lambda _: fact_questions(),
    **{
        name: partial(closed_book.as_published, name=f"{name}.train")
        for name in "triviaqa nq_open gsm8k arc_easy arc_challenge openbookqa commonsenseqa squad".split()
    },
    "mace": partial(closed_book.as_published, name="mace"),
    "triviaqa-plain": closed_book.plain_trivia,
    "everyday": closed_book.everyday_questions,
    "science": closed_book.science_questions,
    "entities": closed_book.entity_questions,
    "true-or-false": closed_book.true_or_false,
    "foreign": closed_book.foreign_questions,
    "strategyqa-unseen": closed_book.strategy_questions,
    "banking77-unseen": partial(classification.intent_questions, name="banking77.test"),
    "edits-among-many": checked.edited_texts_among_many,
    "supplied-answers": checked.short_answers,
    "needless-tools": tools.with_needless_tools,
}
_WITH_UNSEEN_PART: dict[str, Callable[[PublicSets, bool], list[Question]]] = {
    "retrieval": passages.retrieval_questions,
    "boolq": passages.boolq_questions,
    "xquad": passages.xquad_questions,
    "quac": conversations.quac_questions,
    "follow-ups": conversations.follow_ups,
    "bfcl": tools.bfcl_requests,
    "clinc150": classification.clinc_questions,
    "python": programs.python_questions,
    "sql": programs.sql_questions,
    "summaries": long_answers.summary_requests,
    "explanations": long_answers.explanation_requests,
    "descriptions": long_answers.description_requests,
    "factscore": checked.biographies,
    "begin": checked.dialogue_replies,
    "edits": checked.edited_texts,
}


def build(name: str, data_dir: Path, count: int) -> list[Question]:
    """In a fixed order, of which any beginning is a fair sample."""
    if name in _FROM_TEMPLATES:
        return _FROM_TEMPLATES[name](count)
    public, stem = PublicSets(data_dir), name.removesuffix("-unseen")
    if name in _FROM_PUBLIC_SETS:
        found = _FROM_PUBLIC_SETS[name](public)
    elif stem in _WITH_UNSEEN_PART:
        found = _WITH_UNSEEN_PART[stem](public, name != stem)
    else:
        both = [each + ending for each in _WITH_UNSEEN_PART for ending in ("", "-unseen")]
        names = ", ".join(sorted([*_FROM_TEMPLATES, *_FROM_PUBLIC_SETS, *both]))
        raise CredenceError(f"There is no such set. There are: {names}.")
    # Questions on one passage go together, so that the engine computes the passage once.
    return sorted(found, key=_place)


def _place(question: Question) -> str:
    marked = question.family if question.spans is not None else None
    return digest(question.context or "".join(question.passages) or marked or question.identity)
