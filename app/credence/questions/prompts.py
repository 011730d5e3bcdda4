"""Turning a question into a chat, plainly or in one of many styles."""

import random

from pydantic import BaseModel, ConfigDict

from credence.engines.base import Json
from credence.questions.question import Question


class Wording(BaseModel):
    """Each list is drawn from evenly, so a repeated entry weighs more. See models/prompts.toml."""

    model_config = ConfigDict(extra="forbid")

    system: list[str]
    wrappers: dict[str, list[str]]


class Styles(Wording):
    explained: Wording
    long_system: list[str]
    chatty: list[str]
    option_formats: list[str]
    passage_formats: list[str]
    multi_turn_share: float
    histories: list[list[str]]


def question_text(
    question: Question,
    option_format: str = "{label}. {text}",
    passage_format: str = "{passage}\n\nQuestion: {question}",
) -> str:
    options = [option_format.format(label=option.label, text=option.text) for option in question.choices]
    text = "\n".join([question.question, *options])
    return passage_format.format(passage=question.context, question=text) if question.context else text


def chat(system: str | None, *turns: str) -> list[Json]:
    """Turns alternate, beginning with the user's."""
    messages = [{"role": "system", "content": system}] if system else []
    return messages + [
        {"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)
    ]


def styled_chat(question: Question, styles: Styles, explained: bool = False) -> list[Json]:
    """The style depends on the question alone."""
    if question.messages:
        return question.messages
    if question.task == "json":  # a style would ask for a sentence
        return chat(None, question_text(question))
    wording = styles.explained if explained else styles
    rng = random.Random(question.identity)
    # Questions on one passage open alike, so that they share the engine's cache.
    opening = random.Random(question.context) if question.context else rng
    system = opening.choice(wording.system)
    passage_format = opening.choice(styles.passage_formats)
    history: tuple[str, ...] = ()
    if opening.random() < styles.multi_turn_share:
        history = tuple(opening.choice(styles.histories))
    wrapper = rng.choice(wording.wrappers["passage" if question.context else question.task])
    text = question_text(question, rng.choice(styles.option_formats), passage_format)
    return chat(system, *history, wrapper.format(question=text))
