"""Extraction tasks from models/extraction.toml: a document, a JSON schema and the right object."""

import json
import random
import re
import string
from collections.abc import Iterator
from typing import Any

from credence.answers.question import Question, first_distinct
from credence.answers.wording import chat
from credence.engines.base import Json
from credence.shipped import shipped_texts

_STATED_SHARE = 0.75
_TYPES = {"count": "integer", "amount": "number"}


def extraction_tasks(count: int, unseen: bool = False) -> list[Question]:
    """Distinct tasks in a fixed order. A larger count only adds to them."""
    texts, rng = shipped_texts("extraction.toml"), random.Random(0)
    documents = [d["sentences"] for d in texts["documents"] if d.get("unseen", False) == unseen]

    def endless() -> Iterator[Question]:
        while True:
            yield _task(rng.choice(documents), texts, rng)

    return first_distinct(endless(), count)


def _task(sentences: list[str], texts: Json, rng: random.Random) -> Question:
    written, expected, properties = [], {}, {}
    for index, sentence in enumerate(sentences):
        field, *wordings = sentence.split("|")
        key, kind = field.split(":")
        value = _value(kind, texts["values"], rng) if index == 0 or rng.random() < _STATED_SHARE else None
        if value is not None:
            decoyed = re.sub(
                r"\{(\w+)\}", lambda m: str(_value(m[1], texts["values"], rng)), rng.choice(wordings)
            )
            written.append(decoyed.format(value))
        expected[key], properties[key] = value, {"type": [_TYPES.get(kind, "string"), "null"]}
    keys = rng.sample(list(expected), rng.randint(3, len(expected)))
    text = rng.choice(texts["instructions"]).format(keys=", ".join(keys), document=" ".join(written))
    schema: Json = {"type": "object", "properties": {key: properties[key] for key in keys}}
    schema |= {"required": keys, "additionalProperties": False}
    return Question(
        question=text,
        messages=chat(rng.choice(texts["system"]), text),
        answers=[json.dumps({key: expected[key] for key in keys})],
        task="json",
    ).held_to(schema)


def _value(kind: str, words: dict[str, str], rng: random.Random) -> Any:
    def word(name: str) -> str:
        return rng.choice(words[name].split())

    match kind:
        case "person":
            return f"{word('first')} {word('last')}"
        case "company":
            return f"{word('brand')} {word('trade')}"
        case "date":
            month, day = rng.randint(1, 12), rng.randint(1, 28)
            return f"{rng.randint(2020, 2029)}-{month:02}-{day:02}"
        case "time":
            return f"{rng.randint(10, 19)}:{rng.choice(('00', '15', '30', '45'))}"
        case "code":
            return f"{''.join(rng.choices(string.ascii_uppercase, k=2))}-{rng.randint(100, 9999)}"
        case "phone":
            return f"555-01{rng.randint(10, 99)}"
        case "count":
            return rng.randint(2, 80)
        case "amount":
            return rng.choice((rng.randint(10, 900), rng.randint(100, 9000) / 10))
    return word(kind)
