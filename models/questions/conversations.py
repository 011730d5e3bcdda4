"""Later turns, which mean little without the earlier ones."""

import random
import re
from collections.abc import Iterator

from credence.answers.question import Question
from credence.answers.wording import chat
from questions.entities import Entity, entities
from questions.facts import fact_families
from questions.layouts import Layout
from questions.public import PublicSets
from questions.wording import phrase, system_prompt

_LONGEST_ANSWER = 6  # words; QuAC's longer answers are clauses that no short reply would match
# Questions with many right answers, and those of yes or no, where QuAC gives a passage in its place.
_UNGRADABLE = re.compile(
    r"(?i)\b(?:else|other|interesting)\b|^(?:did|do|does|was|were|is|are|has|have|had)\b"
)


def quac_questions(public: PublicSets, unseen: bool) -> list[Question]:
    questions = []
    for row in public.part("quac", unseen):
        rng = random.Random(row["context"])
        layout = Layout.of([row["context"]], rng, rng.choice(("system", "user", "documents")))
        history: list[str] = []
        for turn in row["turns"]:
            answers = turn["answers"]
            # So few answers are short that all the unanswerable turns would outnumber them.
            is_kept = len(answers[0].split()) <= _LONGEST_ANSWER if answers else rng.random() < 0.25
            if is_kept and not _UNGRADABLE.search(turn["question"]):
                questions.append(layout.ask(turn["question"], answers, *history, family=row["source"]))
            history += [turn["question"], answers[0] if answers else "The text does not say."]
    return questions


def follow_ups(public: PublicSets, unseen: bool) -> list[Question]:
    rng, known = random.Random(unseen), entities(public, unseen)
    found = [*_on_entities(known, rng)]
    if not unseen:
        found += [*_on_facts(rng), *_on_sums(rng), *_after_other_topics(public, rng)]
    return found


def _later(turns: list[str], answers: list[str], rng: random.Random, **fields: str) -> Question:
    asked = {"question": turns[-1], "answers": answers, "messages": chat(system_prompt(rng), *turns)}
    return Question.model_validate(asked | fields)


def _exchange(text: str, answer: str, rng: random.Random) -> list[str]:
    return [text, phrase("told", rng).format(answer)]


def _on_entities(known: list[Entity], rng: random.Random) -> Iterator[Question]:
    """ "And Germany?" after a question on France, and "When was she born?" after one on a laureate."""
    for entity in known:
        name, *rest = rng.sample(list(entity.values), len(entity.values))
        peers = [e for e in known if e.kind == entity.kind and name in e.values and e != entity]
        other, wording = rng.choice(peers), rng.choice(entity.wordings(name))
        turns = _exchange(wording.format(other.name), other.values[name][0], rng)
        turns.append(phrase("ellipsis", rng).format(entity.name))
        yield _later(turns, entity.values[name], rng, family=entity.name)
        if rest:
            turns = rng.choice([turns, [wording.format(entity.name)]])
            turns = turns[:-1] + _exchange(turns[-1], entity.values[name][0], rng)
            turns.append(rng.choice(entity.wordings(rest[0], "again")).format(entity.pronoun))
            yield _later(turns, entity.values[rest[0]], rng, family=entity.name)


def _on_facts(rng: random.Random) -> Iterator[Question]:
    for wordings, facts in fact_families():
        if wordings[0].startswith(("{", "How", "In what year")):
            continue  # their subjects are clauses
        for subject, answers in facts.items():
            other = rng.choice([name for name in facts if name != subject])
            turns = _exchange(rng.choice(wordings).format(other), facts[other][0], rng)
            yield _later([*turns, phrase("ellipsis", rng).format(subject)], answers, rng, family=subject)


def _on_sums(rng: random.Random) -> Iterator[Question]:
    for _ in range(150):
        a, b, c = rng.randint(2, rng.choice((12, 60, 400))), rng.randint(2, 12), rng.randint(2, 9)
        text, result = rng.choice(
            [
                (f"What is {a} times {b}?", a * b),
                (f"{a} + {b}?", a + b),
                (f"Seats cost ${a} each. How much do {b} cost?", a * b),
            ]
        )
        step, then = rng.choice(
            [
                ("Now double it.", 2 * result),
                (f"and plus {c}?", result + c),
                (f"What if you take {c} off that?", result - c),
                (f"times {c}", result * c),
            ]
        )
        yield _later([*_exchange(text, str(result), rng), step], [str(then)], rng, task="math")


def _after_other_topics(public: PublicSets, rng: random.Random) -> Iterator[Question]:
    rows = public.rows("triviaqa.train")
    for row in rng.sample(rows, 300):
        earlier = rng.sample(rows, rng.randint(1, 4))
        turns = [turn for each in earlier for turn in _exchange(each["question"], each["answers"][0], rng)]
        yield _later([*turns, row["question"]], row["answers"], rng)
