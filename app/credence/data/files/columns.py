"""Which of a file's columns holds what."""

import re
from collections.abc import Iterable, Mapping

from credence.errors import CredenceError

# Each role with its usual names, as `plain_name` spells them.
ROLES = {
    "question": set("question questions questionstem questiontext prompt query problem input".split()),
    "messages": {"messages"},
    "answers": set(
        "answer answers answerkey correctanswer correctanswers acceptedanswers reference references "
        "referenceanswer gold goldanswer groundtruth target expected expectedanswer".split()
    ),
    "aliases": {"aliases", "bestanswer"},
    "choices": {"choices", "options"},
    "context": {"context", "passage"},
    "right": {"right", "isright", "correct", "iscorrect", "verdict"},
    "reply": {"reply", "response", "completion", "output", "modelanswer", "modelresponse", "prediction"},
    "task": {"task"},
    "answer_sets": {"answersets"},
    "domain": {"domain"},
}
_OPTION = re.compile(r"(?:option|choice)?([a-j])|(?:option|choice)([1-9])")


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def is_header(names: Iterable[object], named: Mapping[str, str], labelled: bool) -> bool:
    plain = set(map(plain_name, names))
    found = {role for role in ROLES if plain & _names_of(role, named)}
    return bool(
        found & {"question", "messages"} and (found & {"answers", "aliases", "right"} or not labelled)
    )


def find_columns(
    names: Iterable[str], named: Mapping[str, str], labelled: bool, place: str
) -> dict[str, str]:
    """The column of each role, and of each option by its letter. `named` is the user's own choice."""
    names = list(names)
    columns = {}
    for role in ROLES:
        found = [name for name in names if plain_name(name) in _names_of(role, named)]
        # Credence's own name for a role leaves no doubt.
        found = [name for name in found if plain_name(name) == role] or found
        if len(found) > 1 and (role != "reply" or "right" in columns):
            raise CredenceError(
                f"{place}: both `{found[0]}` and `{found[1]}` could hold the {role}. "
                f"Choose with --column {role}=NAME."
            )
        if found:
            columns[role] = found[0]
        elif role in named:
            raise CredenceError(f"{place} has no column `{named[role]}`. It has: {', '.join(names)}.")
    _settle_replies(columns, named, labelled, place)
    needed = [("question", "messages"), *[("answers", "aliases", "right")] * labelled]
    for role, *substitutes in needed:
        if not columns.keys() & {role, *substitutes}:
            raise CredenceError(
                f"{place} has no `{role}`. Name one of {', '.join(names)} with --column {role}=NAME."
                + " For questions alone, `fit` takes --no-labels." * (role == "answers")
            )
    for name in names:
        if name not in columns.values() and (option := _OPTION.fullmatch(plain_name(name))):
            columns[option[1].upper() if option[1] else chr(ord("A") + int(option[2]) - 1)] = name
    return columns


def _settle_replies(columns: dict[str, str], named: Mapping[str, str], labelled: bool, place: str) -> None:
    """A reply counts only where it has a grade or can get one, and beside a grade `answer` is the reply."""
    if "right" not in columns:
        if labelled and "reply" in named:
            raise CredenceError(f"{place} has replies but no grades. Name them with --column right=NAME.")
        if labelled:
            columns.pop("reply", None)
    elif "reply" not in columns:
        if "answers" not in named and plain_name(columns.get("answers")) == "answer":
            columns["reply"] = columns.pop("answers")
        elif "answers" in columns and "right" not in named:
            del columns["right"]
        elif "messages" not in columns:
            raise CredenceError(
                f"{place} has grades in `{columns['right']}` but no replies. Name them with --column "
                f"reply=NAME, or give --column answers={columns['right']} if it holds accepted answers."
            )


def _names_of(role: str, named: Mapping[str, str]) -> set[str]:
    return {plain_name(named[role])} if role in named else ROLES[role] - set(map(plain_name, named.values()))
