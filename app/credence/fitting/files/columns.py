"""Which of a file's columns holds what."""

import re
from collections.abc import Iterable, Mapping

from credence.errors import CredenceError

# Each role with its usual names, as `plain_name` spells them.
ROLES = {
    "question": {
        "question",
        "questions",
        "questionstem",
        "questiontext",
        "prompt",
        "query",
        "problem",
        "input",
    },
    "messages": {"messages"},
    "answers": {
        "answer",
        "answers",
        "answerkey",
        "correctanswer",
        "correctanswers",
        "acceptedanswers",
        "reference",
    }
    | {
        "references",
        "referenceanswer",
        "gold",
        "goldanswer",
        "groundtruth",
        "target",
        "expected",
        "expectedanswer",
    },
    "aliases": {"aliases", "bestanswer"},
    "choices": {"choices", "options"},
    "context": {"context", "passage"},
    "task": {"task"},
    "answer_sets": {"answersets"},
    "domain": {"domain"},
}
_OPTION = re.compile(r"(?:option|choice)?([a-j])|(?:option|choice)([1-9])")
_VERDICTS = {"correct", "iscorrect", "right", "isright", "verdict"}


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def is_header(names: Iterable[object], named: Mapping[str, str]) -> bool:
    plain = set(map(plain_name, names))
    found = {role for role in ROLES if plain & _names_of(role, named)}
    return bool(found & {"question", "messages"} and found & {"answers", "aliases"})


def find_columns(names: Iterable[str], named: Mapping[str, str], place: str) -> dict[str, str]:
    """The column of each role, and of each option by its letter. `named` is the user's own choice."""
    names = list(names)
    columns = {}
    for role in ROLES:
        found = [name for name in names if plain_name(name) in _names_of(role, named)]
        # Credence's own name for a role leaves no doubt.
        found = [name for name in found if plain_name(name) == role] or found
        if len(found) > 1:
            raise CredenceError(
                f"{place}: both `{found[0]}` and `{found[1]}` could hold the {role}. "
                f"Choose with --column {role}=NAME."
            )
        if found:
            columns[role] = found[0]
        elif role in named:
            raise CredenceError(f"{place} has no column `{named[role]}`. It has: {', '.join(names)}.")
    for role, substitute in (("question", "messages"), ("answers", "aliases")):
        if role not in columns and substitute not in columns:
            raise CredenceError(
                f"{place} has no `{role}`. Name one of {', '.join(names)} with --column {role}=NAME."
            )
    verdict = next((name for name in names if plain_name(name) in _VERDICTS), None)
    if verdict and "answers" not in named and plain_name(columns.get("answers")) == "answer":
        raise CredenceError(
            f"{place}: `{verdict}` suggests that `{columns['answers']}` holds a model's replies. "
            "Credence needs the accepted answers: name their column with --column answers=NAME."
        )
    for name in names:
        if name not in columns.values() and (option := _OPTION.fullmatch(plain_name(name))):
            columns[option[1].upper() if option[1] else chr(ord("A") + int(option[2]) - 1)] = name
    return columns


def _names_of(role: str, named: Mapping[str, str]) -> set[str]:
    return {plain_name(named[role])} if role in named else ROLES[role] - set(map(plain_name, named.values()))
