"""Extraction tasks from templates/extraction.toml: a document, a JSON schema and the right object."""

import json
import random
import re
from collections.abc import Iterator

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.engines.base import Json
from questions.values import JSON_TYPES, invented
from questions.wording import distinct, templates

_STATED_SHARE = 0.75


def extraction_tasks(count: int, unseen: bool = False) -> list[Question]:
    """Distinct tasks in a fixed order. A larger count only adds to them."""
    texts, rng = templates("extraction.toml"), random.Random(0)
    documents = [d["sentences"] for d in texts["documents"] if d.get("unseen", False) == unseen]

    def endless() -> Iterator[Question]:
        while True:
            yield _task(rng.choice(documents), texts, rng)

    return distinct(endless(), count, by_text=True)


def _task(sentences: list[str], texts: Json, rng: random.Random) -> Question:
    written, expected, properties = [], {}, {}
    for index, sentence in enumerate(sentences):
        field, *wordings = sentence.split("|")
        key, kind = field.split(":")
        value = invented(kind, rng) if index == 0 or rng.random() < _STATED_SHARE else None
        if value is not None:
            decoyed = re.sub(r"\{(\w+)\}", lambda m: str(invented(m[1], rng)), rng.choice(wordings))
            written.append(decoyed.format(value))
        expected[key], properties[key] = value, {"type": [JSON_TYPES.get(kind, "string"), "null"]}
    keys = rng.sample(list(expected), rng.randint(3, len(expected)))
    text = rng.choice(texts["instructions"]).format(keys=", ".join(keys), document=" ".join(written))
    schema: Json = {"type": "object", "properties": {key: properties[key] for key in keys}}
    schema |= {"required": keys, "additionalProperties": False}
    question = Question(
        question=text,
        messages=chat(rng.choice(texts["system"]), text),
        answers=[json.dumps({key: expected[key] for key in keys})],
        task="json",
    )
    # Not every application enforces its schema.
    return question.held_to(schema) if question.seed % 5 or "JSON" not in text else question
