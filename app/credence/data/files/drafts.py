"""From one row's cells to the fields of a question. A bad cell raises ValueError."""

import json
import re
import string
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from credence.answers.question import RequestFields, checked_chat
from credence.data.files.cells import grade_of, plain_name, text_of, unpacked
from credence.data.files.columns import LABELS, Columns
from credence.data.files.marks import are_graded_sentences, marked_spans, wrong_sentences
from credence.engines.base import Json, message_text

_REQUEST_FIELDS = set(RequestFields.model_fields)
_NO_VALUE = re.compile(r"NaN|nan|[Nn]/[Aa]|#(?:N/A|[A-Z/0]+[!?])")
_WORKED_SOLUTION = re.compile(r"####\s*(\S+)\s*$")


def draft_of(cells: Json, columns: Columns, labelled: bool) -> Json:
    roles = columns.roles
    given = {role: cells[name] for role, name in roles.items() if cells[name] not in (None, "")}
    draft: Json = {
        role: given[role] for role in ("question", "task", "domain", "answer_sets") if role in given
    }
    has_labels = bool(roles.keys() & LABELS)
    chat, closing = _chat(given)
    if chat:
        draft |= {"messages": chat, "question": message_text([m for m in chat if m["role"] == "user"][-1])}
    if closing:  # fine-tuning files hold what the model should say there, and logs what it did say
        given["reply" if has_labels or not labelled else "answers"] = closing
    if "question" not in roles and "messages" not in roles:
        raise ValueError(
            f"there is no `question`. Name one of {', '.join(cells)} with --column question=NAME."
        )
    if isinstance(draft.get("question"), dict):
        raise ValueError(
            f"the question is an object. Name its text with --column question={roles['question']}.FIELD."
        )
    if labelled and not has_labels and not closing:
        raise ValueError(
            f"there is no `answers`. Name one of {', '.join(cells)} with --column answers=NAME, or "
            "the grades of replies with --column right=NAME. For questions alone, give --no-labels."
        )
    if str(draft.get("question")).casefold() in ("total", "sum"):
        raise ValueError("this looks like a row of totals. Remove it.")
    # A row with accepted answers and neither a reply nor a grade is a plain question.
    is_logged = "right" in roles and (
        "reply" in given or "answers" not in given or ("right" in given and "reply" in roles)
    )
    if is_logged:
        draft["right"] = grade_of(given.get("right", ""), roles["right"])
    if is_logged or "reply" in given or (labelled and cells.get(roles.get("reply", "")) == ""):
        draft["reply"] = _reply(given.get("reply", ""), is_read=is_logged or not labelled)
    if "reply" in given and (marks := _marks(given, roles, draft)):
        draft, is_logged = draft | marks, True
    elif labelled and roles.keys() & LABELS <= {"spans", "sentences"} and has_labels:
        raise ValueError(
            "marks need the reply that they are in, and graded sentences are objects. Name the reply with "
            "--column reply=NAME, or accepted answers with --column answers=NAME."
        )
    by_column = [
        {"label": label, "text": text_of(given[label])} for label in sorted(given) if len(label) == 1
    ]
    draft["choices"] = _options(unpacked(given.get("choices"))) or (by_column if len(by_column) > 1 else [])
    answers = [
        answer
        # A data set's best answer leads, since the first is the main one. Aliases follow it.
        for role in sorted(
            ("answers", "aliases"), key=lambda role: plain_name(roles.get(role)) != "bestanswer"
        )
        if role in given
        for answer in _answers(given[role], is_list=plain_name(roles.get(role, "")).endswith("s"))
    ]
    # In other tools an empty cell is an answer that nobody gave, and not one that the passage lacks.
    if labelled and not answers and not is_logged and "answers" in columns.exported:
        raise ValueError(
            f"`{roles['answers']}` does not give one plain answer. Mend the row, or name another column "
            "with --column answers=NAME. For questions alone, give --no-labels."
        )
    match unpacked(answers[0]) if answers else None:
        case dict() | [dict(), *_]:
            draft.setdefault("task", "json")
    return draft | {
        "answers": answers,
        "labelled": bool(answers) or (labelled and not is_logged),
        "request": _request(given),
        **_context(given.get("context"), roles.get("context")),
    }


def _marks(given: Json, roles: dict[str, str], draft: Json) -> Json:
    """The fields of a long reply whose wrong parts are marked. Offsets count from its very beginning."""
    reply = given["reply"]
    if isinstance(reply, dict) and isinstance(reply.get("content"), str):
        reply = reply["content"]
    reply = reply if isinstance(reply, str) else draft["reply"]
    if "spans" in roles:
        spans = marked_spans(given.get("spans"), reply, roles["spans"])
    elif are_graded_sentences(given.get("sentences")):
        spans = wrong_sentences(given["sentences"], reply, roles["sentences"])
    elif plain_name(roles.get("right")) == "faithful":
        spans = [] if draft["right"] else [(0, len(reply))]
    else:
        return {}
    # Such files name their own kinds of task, which are measured apart.
    kind = {"domain": str(draft["task"])} if "task" in draft and "domain" not in draft else {}
    return kind | {"task": "long", "reply": reply, "spans": spans, "right": not spans}


def _chat(given: Json) -> tuple[list[Json], Json | None]:
    """The messages to send, and the assistant's turn that closes them."""
    match unpacked(given.get("messages")) or None, unpacked(given.get("question")):
        case None, [{"role": _}, *_] as chat:
            pass
        case None, _:
            return [], None
        case str(), question if question:  # a remark, in a column that happens to have this name
            return [], None
        case chat, _:
            pass
    chat = checked_chat(chat)
    if not any(message["role"] == "user" for message in chat):
        raise ValueError("`messages` holds no turn of the user's")
    return (chat[:-1], chat[-1]) if chat[-1]["role"] == "assistant" else (chat, None)


def _request(given: Json) -> Json:
    request: Json = {}
    for name in (name for name in given if name in _REQUEST_FIELDS and given[name] != []):
        try:
            request |= RequestFields(**{name: unpacked(given[name])}).model_dump(exclude_none=True)
        except ValidationError as error:
            if str(given[name])[0] in "[{":  # plain text, such as a file's name, is no field of a request
                raise ValueError(
                    f"`{name}` is not valid in a request: {error.errors()[0]['msg']}. "
                    "Mend or rename the column. If it holds passages, give --column context=NAME."
                ) from None
    return request


def _context(value: Any, column: str | None) -> Json:
    if not isinstance(items := unpacked(value), list) or (
        isinstance(value, str) and plain_name(column) in ("context", "passage")
    ):
        return {"context": value}
    if any(isinstance(item, dict) for item in items):
        raise ValueError(f"`{column}` holds objects. Name their text with --column context={column}.FIELD.")
    passages = list(filter(None, map(text_of, items)))
    return {"context": "\n\n".join(passages) or None, "passages": passages}


def _reply(value: Any, is_read: bool) -> str:
    match value:
        case {"choices": [{"message": message}, *_]}:
            return _reply(message, is_read)
        case {"role": _, "tool_calls": [_, *_]} if is_read:
            raise ValueError("the reply is a tool call, which cannot be read from a log.")
    return _said(value) if is_read or isinstance(value, dict | list) else str(value).strip()


def _said(value: Any) -> str:
    """One answer as text. Calls become JSON of their names and arguments."""
    match value:
        case {"role": _, "tool_calls": [_, *_] as calls} | ([{"function": {"name": _}}, *_] as calls):
            value = _call(calls[0]) if len(calls) == 1 else list(map(_call, calls))
        case {"role": _, "function_call": dict(call)} | ({"function": {"name": _}} as call):
            value = _call(call)
        case {"role": _, "content": _}:
            return message_text(checked_chat([value])[0])
    is_json = isinstance(value, dict | list)
    return json.dumps(value, ensure_ascii=False, default=str) if is_json else text_of(value)


def _call(call: Any) -> Json:
    match call:
        case {"function": {"name": str(name), **rest}} | {"name": str(name), **rest}:
            if isinstance(arguments := unpacked(rest.get("arguments") or {}), dict):
                return {"name": name, "arguments": arguments}
    raise ValueError("a tool call needs a `name`, and `arguments` that are a JSON object.")


def _answers(value: Any, is_list: bool) -> list[str]:
    match unpacked(value):
        case {"value": main, "aliases": list(aliases)}:  # TriviaQA
            found: Iterable[Any] = [main, *aliases]
        case {"text": list(found), **rest} if rest.keys() <= {"answer_start"}:  # SQuAD
            pass
        case [{"role": _} | {"answer_start": _}, *_] as items:
            found = [item.get("text", item) if isinstance(item, dict) else item for item in items]
        case [dict() as first, *_] as items if not is_list or "function" in first:  # one answer in parts
            found = [items]
        case list(found) if is_list or found is value or all(isinstance(item, str) for item in found):
            pass
        case list():  # such as the interval [0, 1]
            found = [value]
        case str(text) if _NO_VALUE.fullmatch(text):  # in a list it was put on purpose
            raise ValueError(f"the answer `{text}` stands for a missing value.")
        case str(text) if worked := _WORKED_SOLUTION.search(text):  # GSM8K
            found = [worked[1]]
        case str(text) if is_list:
            found = re.split(r"[;|\n]", text)
        case other:
            found = [other]
    return list(filter(None, (_said(answer).strip() for answer in found)))


def _options(value: Any) -> list[Json]:
    match value:
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            pairs: Iterable[tuple[Any, Any]] = zip(labels, texts, strict=True)
        case dict():
            pairs = value.items()
        case list() if all(isinstance(option, dict) for option in value):
            named = ({plain_name(key): item for key, item in option.items()} for option in value)
            pairs = ((option.get("label"), option.get("text")) for option in named)
        case list() if len(value) <= 26 and not any(isinstance(option, dict) for option in value):
            pairs = zip(string.ascii_uppercase, value, strict=False)
        case None:
            pairs = ()
        case _:
            raise ValueError(
                "`choices` must be a list of up to 26 texts, or of objects with a `label` and a `text`. "
                "Or give each option a column: A, B and so on."
            )
    return [{"label": text_of(label), "text": text_of(text)} for label, text in pairs]
