"""Choosing one label for a text, from a list that changes with each application."""

import json
import random
from collections.abc import Iterator

from credence.answers.question import Option, Question
from credence.answers.wording import chat
from questions.public import PublicSets
from questions.wording import distinct, filled, phrase, templates

_TEXTS_A_LIST = 4


def clinc_questions(public: PublicSets, unseen: bool) -> list[Question]:
    return intent_questions(public, f"clinc150.{'test' if unseen else 'train'}")


def intent_questions(public: PublicSets, name: str) -> list[Question]:
    """Each list holds three to twelve intents. Neighbours in the alphabet or in a domain make it hard."""
    rng = random.Random(name)
    rows = [row for row in public.rows(name) if row["answers"] != ["out_of_scope"]]
    intents = [label for _, label in sorted({(row.get("domain", ""), row["answers"][0]) for row in rows})]
    rng.shuffle(rows)
    questions = []
    while rows:
        first, size = rows[0]["answers"][0], rng.randint(2, 11)
        at = intents.index(first)
        pool = intents if rng.random() < 0.5 else (intents * 3)[len(intents) + at - 7 :][:15]
        labels = list(dict.fromkeys([first, *rng.sample(pool, size)]))
        rng.shuffle(labels)
        chosen, style = [row for row in rows if row["answers"][0] in labels][:_TEXTS_A_LIST], rng.random()
        rows = [row for row in rows if not any(row is each for each in chosen)]
        questions += [_labelled(r["text"], r["answers"][0], labels, "intent", style) for r in chosen]
    return questions


def ticket_questions(count: int) -> list[Question]:
    """Sentiment, urgency and routing, from templates/tickets.toml."""

    def endless(rng: random.Random) -> Iterator[Question]:
        schemes = templates("tickets.toml")
        while True:
            noun = rng.choice(list(schemes))
            labels = rng.sample(list(schemes[noun]), min(len(schemes[noun]), rng.randint(3, 6)))
            label = rng.choice(labels)
            wording = rng.choice(schemes[noun][label])
            question = _labelled(filled(wording, {}, rng), label, labels, noun, rng.random())
            yield question.model_copy(update={"family": wording})

    return distinct(endless(random.Random(0)), count)


def _labelled(text: str, label: str, labels: list[str], noun: str, style: float) -> Question:
    rng = random.Random(style)
    listed = rng.choice([", ".join(labels), ", ".join(labels), "\n- ".join(["", *labels]) + "\n"])
    system, turn = (
        part.format(noun=noun, labels=listed, text=text) for part in phrase("classify", rng).split("|")
    )
    question = Question(question=text, answers=[label], messages=chat(system, turn))
    if rng.random() < 0.15:
        schema = {"type": "object", "properties": {noun: {"type": "string", "enum": labels}}}
        held = question.held_to(schema | {"required": [noun], "additionalProperties": False})
        return held.model_copy(update={"task": "json", "answers": [json.dumps({noun: label})]})
    options = [Option(label=each, text=each) for each in labels]
    return question.model_copy(update={"task": "choice", "choices": options})
