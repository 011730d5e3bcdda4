"""A file as it was understood, and the summary of it that `inspect`, `fit` and `eval` print."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from credence.answers.grading import is_right
from credence.answers.question import Question, RequestFields
from credence.engines.base import Json

# Control characters steer a terminal, and direction marks reorder what it shows.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHOWN_ROWS = 3
_SHOWN_CHARACTERS = 100
_SHOWN_NAMES = 40


def printable(text: str) -> str:
    """A user's text on one line, with escapes in place of what would steer the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


@dataclass
class Reading:
    source: str
    uses_ungraded_replies: bool
    questions: list[Question] = field(default_factory=list)
    rows: list[Json] = field(default_factory=list)  # each question's, as the file has it
    # Dictionaries keep the order in which the rows brought these.
    _layouts: dict[str, None] = field(default_factory=dict)
    _columns: dict[tuple[str, str], None] = field(default_factory=dict)
    _ignored: dict[str, str] = field(default_factory=dict)

    def note(self, layout: str, columns: Mapping[str, str], ignored: Mapping[str, str]) -> None:
        """Records one row's columns by role, and its ignored ones with the role that each name suggests."""
        self._layouts[layout] = None
        self._columns |= dict.fromkeys(columns.items())
        self._ignored |= ignored

    @property
    def to_ask(self) -> list[Question]:
        """A reply that has no grade is often another system's, so its question is asked again."""
        return [
            q.model_copy(update={"reply": None}) if self._is_asked_again(q) else q for q in self.questions
        ]

    def _is_asked_again(self, question: Question) -> bool:
        return question.reply is not None and question.right is None and not self.uses_ungraded_replies

    def summary(self) -> str:
        questions = self.questions
        unsent = set(RequestFields.model_fields).difference(*(question.settings for question in questions))
        columns = [(role, name) for role, name in self._columns if role not in unsent]
        ignored = self._ignored | {name: "" for _, name in self._columns}
        for _, name in columns:
            ignored.pop(name, None)
        counts = Counter(f"of task {question.task}" for question in questions)
        counts.update(trait for question in questions for trait in _traits(question))
        counts["repeated"] = len(questions) - len({(q.identity, q.reply) for q in questions})
        facts = {
            "layout": _listed(filter(None, self._layouts)),
            "columns": _listed(f"{role} = `{name}`" for role, name in columns),
            "ignored": _listed(f"`{name}`" for name in ignored),
            "rows": _listed(f"{count:,} {what}" for what, count in counts.items() if count),
        }
        lines = [f"{self.source}: {len(questions):,} {'row' if len(questions) == 1 else 'rows'}"]
        lines += [f"  {name:<9}{text}" for name, text in facts.items() if text]
        lines += [f"  {'note':<9}{note}" for note in self._notes(ignored)]
        for number, question in enumerate(questions[:_SHOWN_ROWS], start=1):
            for index, (name, text) in enumerate(_shown(question).items()):
                cut = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
                lines.append(f"  {'' if index else f'row {number}':<9}{name}: {cut}")
        return "\n".join(map(printable, lines))

    def _notes(self, ignored: Mapping[str, str]) -> list[str]:
        notes = [
            f"`{name}` could also hold the {role}. To use it, give --column {role}={name}."
            for name, role in ignored.items()
            if role
        ]
        roles = dict(self._columns.keys())
        if not roles.keys() & {"answers", "aliases"} and any(q.answers for q in self.questions):
            notes.append("The assistant's last turn in each chat is taken as the accepted answer.")
        if any(map(self._is_asked_again, self.questions)):
            remedy = f" To use them, give --column reply={roles['reply']}." if "reply" in roles else ""
            notes.append(f"The replies have no grades, so `fit` and `eval` ask the model again.{remedy}")
        return notes[:_SHOWN_NAMES]


def as_understood(question: Question) -> Json:
    """A row of `inspect --json`. A reply that has no grade gets that of the rules."""
    row = question.model_dump(
        include={"question", "messages", "answers", "choices", "task", "reply", "right"}
    )
    if (
        question.right is None
        and question.reply is not None
        and question.labelled
        and question.task != "long"
    ):
        row["right"] = is_right(question, question.reply)
    if question.spans is not None:
        row["spans"] = question.spans
    return row | {"context": question.passages or question.context, "settings": question.settings}


def _listed(texts: Iterable[str]) -> str:
    texts = list(texts)
    more = [f"and {len(texts) - _SHOWN_NAMES} more"] if len(texts) > _SHOWN_NAMES else []
    return ", ".join(texts[:_SHOWN_NAMES] + more)


def _traits(question: Question) -> list[str]:
    traits = {
        "with a chat": question.messages,
        "with a context": question.context,
        "whose context holds no answer": question.labelled
        and not question.answers
        and question.task != "long",
        "without accepted answers": not question.labelled,
        "with a reply": question.reply is not None,
        "with marked spans": question.spans is not None,
        "graded right": question.right is True,
        "graded wrong": question.right is False,
    }
    return [trait for trait, holds in traits.items() if holds]


def _shown(question: Question) -> dict[str, str]:
    fields = {
        "question": question.question,
        "context": question.context,
        "choices": " | ".join(f"{option.label}. {option.text}" for option in question.choices),
        "answers": " | ".join(question.answers),
        "reply": question.reply,
        "wrong": " | ".join((question.reply or "")[start:end] for start, end in question.spans or ()),
        "grade": None if question.right is None else "right" if question.right else "wrong",
    }
    return {name: text for name, text in fields.items() if text}
