"""Turning a question into a chat, in one of many styles."""

import random

from pydantic import BaseModel, ConfigDict

from credence.answers.question import Question
from credence.answers.wording import chat, question_text
from credence.engines.base import Json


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


def styled_chat(question: Question, styles: Styles, explained: bool = False) -> list[Json]:
    """The style depends on the question alone."""
    if question.messages:
        return question.messages
    if question.task in ("json", "long"):  # a style would ask for a sentence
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
