"""How people word a request, and what surrounds it."""

import random
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.engines.base import Json
from credence.hashing import digest


@cache
def templates(file: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).with_name("templates") / file).read_text(encoding="utf-8"))


def phrase(name: str, rng: random.Random) -> str:
    """One of the phrases that templates/phrases.toml lists under `name`, with its slots filled."""
    return filled(rng.choice(templates("phrases.toml")[name]), templates("phrases.toml"), rng)


def filled(text: str, fillers: dict[str, list[str]], rng: random.Random) -> str:
    """Each `<name>` becomes one of the fillers of that name, and each `[a/b]` one of its alternatives."""
    text = re.sub(r"\[([^\[\]]*/[^\[\]]*)\]", lambda slot: rng.choice(slot[1].split("/")), text)
    return re.sub(r"<(\w+)>", lambda slot: filled(rng.choice(fillers[slot[1]]), fillers, rng), text)


def as_typed(text: str, rng: random.Random) -> str:
    """Half of the time as it is, and otherwise terse, misspelt or chatty."""
    match rng.randrange(6):
        case 0:
            terse = re.sub(r"^(?:what (?:is|are|was)|please|can you) (?:the )?", "", text.lower())
            return terse.rstrip("?. ")
        case 1:
            # Capitalised words and numbers are spared, since the answer may hang on them.
            return re.sub(r"(?<!\{)\b[a-z]{4,}\b(?![@.]\w)", lambda word: _misspelt(word[0], rng), text)
        case 2:
            return phrase("chatty", rng).replace("{}", text)
    return text


def _misspelt(word: str, rng: random.Random) -> str:
    at = rng.randrange(1, len(word) - 1)
    swapped, dropped = word[:at] + word[at + 1] + word[at] + word[at + 2 :], word[:at] + word[at + 1 :]
    return rng.choice([swapped, dropped]) if rng.random() < 0.25 else word


def in_service(text: str, rng: random.Random, instruction: str = "") -> list[Json]:
    """The chat in which some company's assistant gets `text`."""
    return chat(system_prompt(rng, instruction), *small_talk(rng), text)


def system_prompt(rng: random.Random, instruction: str = "") -> str:
    return " ".join(filter(None, [phrase("persona", rng), instruction, phrase("manner", rng)]))


def small_talk(rng: random.Random) -> list[str]:
    """Now and then, two turns that come first."""
    return phrase("opening", rng).split("|") if rng.random() < 0.12 else []


def is_unseen(name: str, share: float) -> bool:
    """Whether an article or an entity is kept for measuring."""
    return int(digest(f"unseen {name}", 4), 16) < share * 16**4


def distinct(endless: Iterator[Question], count: int, by_text: bool = False) -> list[Question]:
    """The first that differ in their text, or else in anything that surrounds it too."""
    unique: dict[str, Question] = {}
    while len(unique) < count:
        question = next(endless)
        unique.setdefault(
            question.question if by_text else question.identity + str(question.request), question
        )
    return list(unique.values())
