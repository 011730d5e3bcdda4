"""From rows in their publishers' layouts to questions. Every row is checked before anything is generated."""

import ast
import json
import logging
import re
import string
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from credence.engines.base import Json, message_text
from credence.errors import CredenceError
from credence.fitting.files.columns import ROLES, find_columns, plain_name
from credence.fitting.files.tables import HUB, Layout, Row, read_rows
from credence.fitting.questions import Question
from credence.sampling.numbers import parse_number

logger = logging.getLogger(__name__)

# Nobody can mend a row of the hub's, so this share of a data set may be left out.
_MOST_BAD_HUB_ROWS = 0.01
_GRADES = dict.fromkeys("true yes y 1 1.0 right correct pass".split(), True) | dict.fromkeys(
    "false no n 0 0.0 wrong incorrect fail".split(), False
)
_NUMERIC_SHARE = 0.9
_NO_VALUE = re.compile(r"NaN|nan|[Nn]/[Aa]|#(?:N/A|[A-Z/0]+[!?])")
_WORKED_SOLUTION = re.compile(r"####\s*(\S+)\s*$")
_LOOKS_NUMERIC = re.compile(r"[-+−$€£(]*[\d.,][\d.,'’\s/]*[)%€]?")


def load_questions(source: str | Path, layout: Layout | None = None) -> list[Question]:
    layout, source = layout or Layout(), str(source)
    if unknown := layout.columns.keys() - ROLES.keys():
        raise CredenceError(f"`{unknown.pop()}` is no role of a column. The roles are: {', '.join(ROLES)}.")
    rows = read_rows(source, layout)
    if not rows:
        raise CredenceError(f"{source} holds no questions.")
    known: dict[tuple[str, ...], dict[str, str]] = {}
    drafts = []
    for row in rows:
        if (names := tuple(row.fields)) not in known:
            known[names] = find_columns(names, layout.columns, layout.labelled, row.place)
        drafts.append(_draft(row, known[names], layout.labelled))
    _settle_numbered_options(rows, drafts)
    _settle_tasks(rows, drafts)
    questions, problems = [], []
    for row, draft in zip(rows, drafts, strict=True):
        try:
            questions.append(Question.model_validate(draft))
        except ValidationError as error:
            problems.append(CredenceError.from_validation(error, row.place))
            if len(problems) > _MOST_BAD_HUB_ROWS * len(rows) * source.startswith(HUB):
                raise problems[0] from None
    if problems:
        logger.warning("%d rows are left out, such as %s", len(problems), problems[0])
    return questions


def _draft(row: Row, columns: dict[str, str], labelled: bool) -> Json:
    given = {role: row.fields[name] for role, name in columns.items() if row.fields[name] not in (None, "")}
    draft: Json = {
        role: given[role]
        for role in ("question", "context", "task", "domain", "answer_sets")
        if role in given
    }
    if isinstance(question := given.get("question"), dict):  # as ARC and CommonsenseQA are published
        draft["question"], given["choices"] = question.get("stem"), question.get("choices")
    if (
        isinstance(messages := _unpacked(given.get("messages")), list)
        and messages
        and all(isinstance(message, dict) for message in messages)
    ):
        if (
            ("right" in columns or not labelled)
            and len(messages) > 1
            and messages[-1].get("role") == "assistant"
        ):
            *messages, last = messages
            given["reply"] = last
        draft |= {"messages": messages, "question": message_text(messages[-1])}
    # A row with accepted answers and neither a reply nor a grade is a plain question.
    is_logged = "right" in columns and bool(given.keys() & {"right", "reply"} or "answers" not in given)
    if is_logged:
        draft["right"] = _grade(row, given, columns["right"])
    if is_logged or "reply" in given:
        draft["reply"] = _reply(row, given.get("reply", ""))
    by_column = [
        {"label": label, "text": _text(row, given[label])} for label in sorted(given) if len(label) == 1
    ]
    draft["choices"] = _options(_unpacked(given.get("choices")), row) or (
        by_column if len(by_column) > 1 else []
    )
    answers = [
        answer
        # A data set's best answer leads, since the first is the main one. Aliases follow it.
        for role in sorted(
            ("answers", "aliases"), key=lambda role: plain_name(columns.get(role)) != "bestanswer"
        )
        if role in given
        for answer in _answers(row, given[role], is_list=plain_name(columns[role]).endswith("s"))
    ]
    if str(draft.get("question")).casefold() in ("total", "sum"):
        raise CredenceError(f"{row.place} looks like a row of totals. Remove it.")
    draft["answers"] = list(dict.fromkeys(_label_of(answer, draft["choices"]) for answer in answers))
    if any(answer.startswith("{") and isinstance(_unpacked(answer), dict) for answer in answers):
        draft.setdefault("task", "json")
    draft["labelled"] = bool(answers) or (labelled and not is_logged)
    return draft


def _grade(row: Row, given: Json, column: str) -> bool:
    grade = _text(row, given.get("right", ""))
    if grade.casefold() not in _GRADES:
        raise CredenceError(
            f"{row.place}: `{column}` must say right or wrong, as true/false, yes/no or 1/0, and says "
            f"`{grade}`. If it holds accepted answers, give --column answers={column}."
        )
    return _GRADES[grade.casefold()]


def _reply(row: Row, value: Any) -> str:
    match value:
        case {"role": _, "tool_calls": [_, *_]}:
            raise CredenceError(f"{row.place}: the reply is a tool call, which cannot be read from a log.")
        case {"role": _, "content": _}:
            return message_text(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else _text(row, value)


def _unpacked(value: Any) -> Any:
    """A list that a table holds as JSON, or as Python prints it."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError):
                return parse(value)
    return value


def _text(row: Row, value: Any) -> str:
    if isinstance(value, float) and value == value:
        return f"{value:.15g}"
    if not isinstance(value, str | int):
        raise CredenceError(
            f"{row.place}: `{value}` is neither text nor a number. A spreadsheet may have converted it."
        )
    return str(value).strip()


def _answers(row: Row, value: Any, is_list: bool) -> list[str]:
    match _unpacked(value):
        case {"value": main, "aliases": list(aliases)}:  # TriviaQA
            found: Iterable[Any] = [main, *aliases]
        case {"text": list(found), **rest} if rest.keys() <= {"answer_start"}:  # SQuAD
            pass
        case list(found):
            pass
        case dict(record):
            found = [json.dumps(record, ensure_ascii=False, default=str)]
        case str(text) if _NO_VALUE.fullmatch(text):  # in a list it was put on purpose
            raise CredenceError(f"{row.place}: the answer `{text}` stands for a missing value.")
        case str(text) if worked := _WORKED_SOLUTION.search(text):  # GSM8K
            found = [worked[1]]
        case str(text) if is_list:
            found = re.split(r"[;|\n]", text)
        case other:
            found = [other]
    return list(filter(None, (_text(row, answer) for answer in found)))


def _options(value: Any, row: Row) -> list[Json]:
    match value:
        case {"label": list(labels), "text": list(texts)}:
            pairs: Iterable[tuple[Any, Any]] = zip(labels, texts, strict=False)
        case dict():
            pairs = value.items()
        case [dict(), *_]:
            named = ({plain_name(key): item for key, item in option.items()} for option in value)
            pairs = ((option.get("label"), option.get("text")) for option in named)
        case list():
            pairs = zip(string.ascii_uppercase, value, strict=False)
        case None:
            pairs = ()
        case _:
            raise CredenceError(
                f"{row.place}: `choices` must be a list. Or give each option a column: A, B and so on."
            )
    return [{"label": _text(row, label), "text": _text(row, text)} for label, text in pairs]


def _label_of(answer: str, options: list[Json]) -> str:
    """A number is left for `_settle_numbered_options`: it may be an option's text, or its place."""
    for key in ("label", *["text"] * (not answer.isdecimal())):
        if option := next(
            (option for option in options if option[key].casefold() == answer.casefold()), None
        ):
            return str(option["label"])
    return answer


def _settle_numbered_options(rows: list[Row], drafts: list[Json]) -> None:
    """Data sets count options from 0 or from 1. Only a reading that suits every row is taken."""
    numbered = [
        (row, draft, answer)
        for row, draft in zip(rows, drafts, strict=True)
        for answer in draft["answers"]
        if draft["choices"] and answer.isdecimal() and all(o["label"] != answer for o in draft["choices"])
    ]
    readings = [
        [
            {str(i): o["label"] for i, o in enumerate(d["choices"], first)}.get(answer)
            for _, d, answer in numbered
        ]
        for first in (0, 1)
    ]
    readings.append([{o["text"]: o["label"] for o in d["choices"]}.get(answer) for _, d, answer in numbered])
    possible = {tuple(reading) for reading in readings if all(reading)}
    if len(possible) != 1:
        row, _, answer = numbered[0]
        raise CredenceError(
            f"{row.place}: the answer `{answer}` could count options from 0 or from 1, or be an option's "
            "text, and no one reading suits the whole file. Give the option's letter."
        )
    for (_, draft, answer), label in zip(numbered, possible.pop(), strict=True):
        draft["answers"][draft["answers"].index(answer)] = label


def _settle_tasks(rows: list[Row], drafts: list[Json]) -> None:
    """A file of numbers is graded by final numbers. One odd cell must not turn all of it into text."""
    answers = [answer for draft in drafts for answer in draft["answers"]]
    is_numeric = sum(bool(_LOOKS_NUMERIC.fullmatch(answer)) for answer in answers) >= _NUMERIC_SHARE * len(
        answers
    )
    for row, draft in zip(rows, drafts, strict=True):
        task = draft.setdefault(
            "task", "choice" if draft["choices"] else "math" if is_numeric and draft["answers"] else "short"
        )
        for answer in draft["answers"] if str(task).lower() == "math" else ():
            if (row.decimal_comma and "," in answer) or parse_number(answer) is None:
                raise CredenceError(
                    f"{row.place}: the answers of a `math` question must be numbers such as 1234.5, and "
                    f"`{answer}` is not plainly one. To compare it as text, set `task` to `short`."
                )
