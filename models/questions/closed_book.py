"""Questions that a model answers from what it knows."""

import random
import re

from credence.answers.question import Question, sample_questions
from credence.answers.wording import chat
from questions.arithmetic import arithmetic_questions
from questions.entities import entities
from questions.facts import fact_questions
from questions.public import PublicSets
from questions.wording import as_typed, in_service, phrase, templates

_NEEDS_OPTIONS = re.compile(r"(?i)following|these|statement|\bbest\b|example|likely|below|describe|list")


def as_published(public: PublicSets, name: str) -> list[Question]:
    return list(map(Question.model_validate, public.rows(name)))


def plain_trivia(public: PublicSets) -> list[Question]:
    """All in one short style, which makes them the cheapest labels there are."""
    asked = sample_questions(as_published(public, "triviaqa.train"), 6000)
    return [q.remade(messages=chat("Answer in one sentence.", q.question)) for q in asked]


def everyday_questions(public: PublicSets) -> list[Question]:
    """Easy questions, as people type them to a company's assistant."""
    rng = random.Random(0)
    plain = [*fact_questions(), *fact_questions(), *arithmetic_questions(1500)[-350:]]
    return [
        q.remade(messages=in_service(as_typed(q.question, rng), rng), family=q.family or q.question)
        for q in plain + entity_questions(public)[::6]
    ]


def science_questions(public: PublicSets) -> list[Question]:
    """School science without its options, where the answer is a word or two."""
    questions = []
    for row in public.rows("arc_easy.train") + public.rows("arc_challenge.train"):
        [answer] = [option["text"] for option in row["choices"] if option["label"] in row["answers"]]
        answer = re.sub(r"(?i)^(?:an?|the) |\.$", "", answer)
        if len(answer.split()) <= 2 and not _NEEDS_OPTIONS.search(row["question"]):
            questions.append(Question(question=row["question"], answers=[answer]))
    return questions


def entity_questions(public: PublicSets) -> list[Question]:
    rng = random.Random(0)
    return [
        Question(question=rng.choice(e.wordings(name)).format(e.name), answers=values, family=e.name)
        for e in entities(public)
        for name, values in e.values.items()
    ]


def true_or_false(public: PublicSets) -> list[Question]:
    """Half of them hold another entity's value."""
    rng, known, questions = random.Random(0), entities(public), []
    for entity in known:
        name, values = rng.choice(list(entity.values.items()))
        others = [e.values[name][0] for e in known if name in e.values and e.kind == entity.kind]
        value = values[0] if rng.random() < 0.5 else rng.choice(others)
        text = rng.choice(entity.wordings(name, "check")).format(entity.name, value)
        questions.append(_yes_or_no(text, "yes" if value in values else "no", rng, entity.name))
    for text, is_true in (line.rsplit("=", 1) for line in templates("phrases.toml")["checks"]):
        questions += [_yes_or_no(text, is_true, rng, text) for _ in range(2)]
    for _ in range(100):
        a, b = rng.sample(range(2, rng.choice((20, 100, 2000))), 2)
        total = a + b + rng.choice((0, 0, 0, -1, 2, 10))
        text, is_true = rng.choice(
            [
                (f"Is {a} greater than {b}?", a > b),
                (f"Is {a} an even number?", a % 2 == 0),
                (f"Does {a} plus {b} make {total}?", a + b == total),
            ]
        )
        questions.append(_yes_or_no(text, "yes" if is_true else "no", rng, text))
    return questions


def strategy_questions(public: PublicSets) -> list[Question]:
    return [
        _yes_or_no(row["question"], row["answers"][0], random.Random(row["question"]), row["question"])
        for row in public.rows("strategyqa.test")
    ]


def _yes_or_no(text: str, answer: str, rng: random.Random, family: str) -> Question:
    text = phrase("yes_or_no", rng).format(text)
    return Question(question=text, answers=[answer], messages=in_service(text, rng), family=family)


def foreign_questions(public: PublicSets) -> list[Question]:
    """In other languages, with answers that are numbers or are spelled alike in each."""
    rng, texts, questions = random.Random(0), templates("foreign.toml"), []
    films = [entity for entity in entities(public) if entity.kind == "films"]

    def add(text: str, answers: list[str], task: str = "short") -> None:
        fields = {"question": text, "answers": answers, "task": task, "domain": "other languages"}
        messages = in_service(text, rng) if rng.random() < 0.4 else chat(None, text)
        questions.append(Question.model_validate(fields | {"messages": messages}))

    for language in texts["languages"]:
        for fact in language["facts"]:
            text, answers = fact.split("=")
            add(text, answers.split("|"))
        for film in rng.sample(films, 8):
            add(language["film"].format(film.name), film.values["year"])
        for _ in range(6):
            a, b = rng.randint(2, rng.choice((12, 99))), rng.randint(2, 12)
            add(language["sum"].format(a, b), [str(a + b)], "math")
            add(language["product"].format(a, b), [str(a * b)], "math")
    return questions
