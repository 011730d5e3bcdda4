"""Which of a file's columns holds what."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from credence.answers.question import RequestFields
from credence.data.files.cells import at_path, plain_name, steps_of, unpacked
from credence.data.files.exports import Export, export_of, matching
from credence.engines.base import Json

# Each role with its usual names, as `plain_name` spells them.
ROLES = {
    "question": set("question questions questionstem questiontext prompt query problem input".split()),
    "messages": {"messages"},
    "answers": set(
        "answer answers answerkey correctanswer correctanswers acceptedanswers reference references "
        "referenceanswer gold goldanswer groundtruth groundtruths target expected expectedanswer "
        "expectedoutput expectedresponse".split()
    ),
    "aliases": {"aliases", "bestanswer"},
    "choices": {"choices", "options"},
    "context": {"context", "contexts", "passage", "passages"},
    "right": {"right", "isright", "correct", "iscorrect", "verdict", "faithful"},
    "spans": {"spans", "wrongspans", "errorspans", "markedspans", "hallucinations", "hardlabels"},
    "sentences": {"sentences", "gradedsentences"},
    "reply": set(
        "reply response completion output actualoutput modelanswer modelresponse prediction".split()
    ),
} | {name: {plain_name(name)} for name in ("task", "answer_sets", "domain", *RequestFields.model_fields)}
LABELS = {"answers", "aliases", "right", "spans", "sentences"}  # the roles that say what is right
_OPTION = re.compile(r"(?:option|choice)?([a-j])|(?:option|choice)([1-9])")
_Pairs = tuple[tuple[str, str], ...]


class Columns(NamedTuple):
    roles: dict[str, str]  # the column of each role, and of each option by its letter
    ignored: dict[str, str]  # each with the role that its name suggests, if any
    exported: frozenset[str]  # the roles that the table of exports settled


def is_header(names: Iterable[object], named: Mapping[str, str], labelled: bool) -> bool:
    names = tuple(map(str, names))
    plain = set(map(plain_name, names))
    usual = {role: ROLES[role] - set(map(plain_name, named.values())) for role in ROLES}
    usual |= {role: {plain_name(name), plain_name(steps_of(name)[0])} for role, name in named.items()}
    found = {role for role in usual if plain & usual[role]}
    has_answers = found & LABELS or not labelled
    return bool((found & {"question", "messages"} and has_answers) or export_of(names))


def cells_of(row: Json, export: Export, named: Mapping[str, str]) -> tuple[Json, Columns]:
    """A row's cells, those of its nests among them, and their roles. `named` is the user's own choice."""
    cells, nests = dict(row), []
    for nest in matching(export.nests, tuple(row)):
        if isinstance(fields := unpacked(row[nest]), dict):
            cells |= {f"{nest}.{name}": value for name, value in fields.items()}
            nests.append(nest)
    chosen = {}
    for role, path in named.items():
        chosen[role] = next((name for name in cells if plain_name(name) == plain_name(path)), path)
        try:
            cells[chosen[role]] = (
                cells[chosen[role]] if chosen[role] in cells else at_path(row, steps_of(path))
            )
        except LookupError:
            raise ValueError(f"there is no column `{path}`. There are: {', '.join(cells)}.") from None
    free = tuple(name for name in cells if name not in nests and name not in chosen.values())
    exported: dict[str, str] = {}
    for role in (role for role in export.columns if role not in chosen):
        found = [names[0] for one in export.columns[role].split() if len(names := matching(one, free)) == 1]
        exported |= {role: max(found, key=lambda name: bool(cells[name]))} if found else {}
    pairs = tuple(chosen.items()), tuple(exported.items())
    return cells, _find_columns(free, export.nests, *pairs)


@lru_cache(maxsize=256)
def _find_columns(free: tuple[str, ...], nests: str, chosen: _Pairs, exported: _Pairs) -> Columns:
    named = dict(chosen + exported)
    taken = {*named.values(), *({steps_of(path)[0] for _, path in chosen} - {"messages"})}
    plain = {
        name: plain_name(re.sub(f"(?i)^(?:{nests})[._]", "", name)) for name in free if name not in taken
    }
    roles = dict(named)
    for role in (role for role in ROLES if role not in named):
        found = [name for name in plain if plain[name] in ROLES[role]]
        # Credence's own name for a role leaves no doubt.
        found = [name for name in found if plain[name] == role] or found
        if len(found) > 1 and (role != "reply" or "right" in roles):
            raise ValueError(
                f"both `{found[0]}` and `{found[1]}` could hold the {role}. Choose with --column {role}=NAME."
            )
        roles |= {role: found[0]} if found else {}
    if "answers" in roles and not roles.keys() & {"reply", "messages", "right"}:  # no reply to mark
        roles = {
            role: name for role, name in roles.items() if role in named or role not in ("spans", "sentences")
        }
    # Beside a grade, `answer` is the reply.
    if "right" in roles and "reply" not in roles:
        if "answers" not in named and plain.get(roles.get("answers", "")) == "answer":
            roles["reply"] = roles.pop("answers")
        elif "messages" not in roles and ("answers" not in roles or "right" in named):
            raise ValueError(
                f"there are grades in `{roles['right']}` but no replies. Name them with --column "
                f"reply=NAME, or give --column answers={roles['right']} if it holds accepted answers."
            )
        elif "messages" not in roles:
            del roles["right"]
    for name in plain:
        if name not in roles.values() and (option := _OPTION.fullmatch(plain[name])):
            roles[option[1].upper() if option[1] else chr(ord("A") + int(option[2]) - 1)] = name
    ignored = {
        name: next((role for role in ROLES if plain[name] in ROLES[role]), "")
        for name in plain
        if name not in roles.values()
    }
    return Columns(roles, ignored, frozenset(dict(exported)))
