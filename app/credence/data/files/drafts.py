"""From one row, in its publisher's layout, to the fields of a question."""

import ast
import json
import re
import string
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from credence.data.files.columns import plain_name
from credence.data.files.tables import Row
from credence.engines.base import Json, message_text
from credence.errors import CredenceError

_GRADES = dict.fromkeys("true yes y 1 1.0 right correct pass".split(), True) | dict.fromkeys(
    "false no n 0 0.0 wrong incorrect fail".split(), False
)
_NO_VALUE = re.compile(r"NaN|nan|[Nn]/[Aa]|#(?:N/A|[A-Z/0]+[!?])")
_WORKED_SOLUTION = re.compile(r"####\s*(\S+)\s*$")


def draft_of(row: Row, columns: dict[str, str], labelled: bool) -> Json:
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
    """A number is settled over the whole file: it may be an option's text, or its place."""
    for key in ("label", *["text"] * (not answer.isdecimal())):
        if option := next(
            (option for option in options if option[key].casefold() == answer.casefold()), None
        ):
            return str(option["label"])
    return answer
