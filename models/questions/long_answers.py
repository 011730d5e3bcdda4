"""Requests for summaries, explanations and descriptions, each with a reference for its sentences."""

import random
from collections.abc import Iterator
from itertools import pairwise

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.engines.base import Json
from credence.hashing import digest
from questions.layouts import Layout
from questions.public import PublicSets
from questions.values import invented
from questions.wording import filled, is_unseen, system_prompt, templates

_MOST_PASSAGES, _ARTICLE_SHARE, _POLICIES = 1200, 0.08, 200
_ARTICLE_CHARACTERS = 2400


def wording(name: str, rng: random.Random) -> str:
    return filled(rng.choice(templates("long_answers.toml")[name]), {}, rng)


def squad_passages(public: PublicSets, unseen: bool) -> dict[str, list[Json]]:
    """Each with its questions, in a fixed order."""
    asked: dict[str, list[Json]] = {}
    for row in public.rows("squad.dev" if unseen else "squad.train"):
        asked.setdefault(row["context"], []).append(row)
    return {text: asked[text] for text in sorted(asked, key=digest)[:_MOST_PASSAGES]}


def summary_request(text: str, rng: random.Random) -> Question:
    if rng.random() < 0.25:
        layout = Layout.of([text], rng, rng.choice(("system", "documents")))
        return layout.ask(wording("summary_of_sources", rng), [], task="long", family=text)
    asked = wording("summary", rng).format(text=text)
    messages = chat(system_prompt(rng) if rng.random() < 0.3 else None, asked)
    return Question(question=asked, answers=[], task="long", context=text, messages=messages)


def summary_requests(public: PublicSets, unseen: bool) -> list[Question]:
    """Paragraphs, and a few articles."""
    texts = list(squad_passages(public, unseen))[::3]
    articles = (row["context"][:_ARTICLE_CHARACTERS] for row in public.part("quac", unseen))
    texts += [text[: text.rfind(". ") + 1] for text in articles][: int(_ARTICLE_SHARE * len(texts))]
    return [summary_request(text, random.Random(text)) for text in texts]


def explanation_requests(public: PublicSets, unseen: bool) -> list[Question]:
    """Answers from passages. Some passages lack the answer, which tempts a model to make one up."""
    asked, questions = list(squad_passages(public, unseen).items())[1::3], []
    for (text, rows), (other, _) in pairwise(asked):
        rng = random.Random(text)
        shown = rng.sample([text, other], 2) if rng.random() < 0.3 else [text]
        layout = Layout.of(shown, rng)
        questions += [
            layout.ask(wording("explanation", rng).format(row["question"]), [], task="long", family=text)
            for row in rng.sample(rows, min(len(rows), 2))
        ]
    return questions + list(_on_policies(random.Random(int(unseen))))


def _on_policies(rng: random.Random) -> Iterator[Question]:
    policies = templates("company.toml")["policies"]
    for _ in range(_POLICIES):
        title = rng.choice(list(policies))
        rules = [filled(rule, {}, rng).split("|") for rule in policies[title]]
        text = f"{title}: " + " ".join(sentence.format(invented(kind, rng)) for kind, sentence, *_ in rules)
        asked = wording("policy", rng).format(title.lower())
        yield Layout.of([text], rng).ask(asked, [], task="long", family=title)


def description_requests(public: PublicSets, unseen: bool) -> list[Question]:
    """Asked with no source, so the reference is known to the grader alone."""
    questions = []
    for kind, subject in templates("long_answers.toml")["subjects"].items():
        for row in public.rows(kind):
            name, rng = row["name"], random.Random(row["name"])
            # Laureates outnumber all the others, and little of them can be checked.
            if is_unseen(name, 0.3) == unseen and (kind != "nobel" or is_unseen(f"kept {name}", 0.1)):
                asked = wording("description", rng).format(subject.format(name))
                reference = "\n".join(filter(None, [row.get("reference"), *_facts(row)]))
                questions.append(Question(question=asked, answers=[reference], task="long", family=name))
    return questions


def _facts(row: Json) -> Iterator[str]:
    sentences = templates("long_answers.toml")["facts"]
    for attribute, value in row["facts"].items():
        if value and attribute not in ("gender", "latitude", "longitude", "timezone"):
            sentence = sentences.get(attribute, "The {attribute} of {name}: {value}.")
            text = ", ".join(value) if isinstance(value, list) else value
            yield sentence.format(name=row["name"], attribute=attribute, value=text)
