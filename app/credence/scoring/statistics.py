"""What the read-out knows beside the read: how sure the model was of an answer's own tokens."""

import re
from typing import Literal

import numpy as np

from credence.engines.base import Json, message_text
from credence.scoring.transcript import Answer

Purpose = Literal["answer", "prefix", "question"]
COUNTS: dict[Purpose, int] = {"answer": 62, "prefix": 73, "question": 4}

# Byte-pair vocabularies begin with punctuation and function words, whose choice is a matter of style.
_COMMON_TOKENS = 2000
_RECENT_TOKENS = 24
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_OPERATORS = frozenset([*"+-*/×÷=", "times", "div", "frac"])
# Numbers are looked for in this much of the last message's end, so that a long passage costs nothing.
_QUESTION_CHARACTERS = 2000


def answer_statistics(messages: list[Json], answer: Answer) -> np.ndarray:
    """Adapters hold a weight for each, in this order, so a change here needs a new format version."""
    question = message_text(messages[-1])
    token_ids = np.asarray(answer.token_ids)
    surprisal = np.maximum(-np.asarray(answer.logprobs), 0)
    # Tokens that repeat the prompt are easy to predict and say little. The claim is in the others.
    novel = ~np.isin(token_ids, answer.prompt_ids)
    claim = novel & (token_ids >= _COMMON_TOKENS)
    return np.array(
        [
            *_summary(surprisal),
            *_summary(surprisal[novel] if novel.any() else surprisal),
            *_summary(surprisal[claim] if claim.any() else surprisal),
            novel.mean(),
            claim.mean(),
            claim.any(),
            *_of_question(question),
            *_of_numbers(question, answer.tokens, surprisal),
        ]
    )


def prefix_statistics(messages: list[Json], prefix: Answer, temperature: float) -> np.ndarray:
    """What is still to be written depends on the temperature, which the text so far may not show."""
    recent = np.maximum(-np.asarray(prefix.logprobs[-_RECENT_TOKENS:]), 0)
    return np.array([*answer_statistics(messages, prefix), *_summary(recent), temperature**2])


def question_statistics(messages: list[Json], temperature: float) -> np.ndarray:
    return np.array([*_of_question(message_text(messages[-1])), temperature**2])


def _summary(surprisal: np.ndarray) -> list[float]:
    highest = np.sort(surprisal)[::-1]
    spread = [highest[0], highest[:3].mean(), surprisal.mean(), surprisal.sum(), highest[-1]]
    places = [surprisal[0], surprisal[:4].max(), surprisal[-4:].max()]
    # The logarithm tells 0.9 from 0.99, and its offset keeps rounding noise near 1 from counting.
    return [*np.log(np.add(spread + places, 0.1)), np.exp(-surprisal).mean(), np.log(len(surprisal))]


def _of_question(question: str) -> list[float]:
    """A long problem, or one with many or large numbers, is harder, though its answer reads as fluently."""
    numbers = _NUMBER.findall(question[-_QUESTION_CHARACTERS:])
    return [*np.log1p([len(question), len(numbers), max(map(len, numbers), default=0)])]


def _of_numbers(question: str, tokens: list[str], surprisal: np.ndarray) -> list[float]:
    """In a worked answer, doubt about wording is style, and doubt about a digit is a likely slip."""
    given = set(_NUMBER.findall(question[-_QUESTION_CHARACTERS:]))
    text, seen = "".join(tokens), set(given)
    is_result = np.zeros(len(text) + 1, dtype=bool)  # by character: part of a number's first mention
    used = set()
    for number in _NUMBER.finditer(text):
        is_result[number.start() : number.end()] = number[0] not in seen
        seen.add(number[0])
        used.add(number[0])
    bare = [token.strip() for token in tokens]
    digits = np.array([token.isdigit() for token in bare])
    operators = np.array([token in _OPERATORS for token in bare])
    results = digits & is_result[np.cumsum([len(token) for token in tokens]) - 1]
    return [
        *_summary(surprisal[digits] if digits.any() else np.zeros(1)),
        float(digits.any()),
        digits.mean(),
        *_brief_summary(surprisal[results]),
        *_brief_summary(surprisal[operators]),
        len(used & given) / max(len(given), 1),
        *np.log1p([len(used - given), max(map(len, used - given), default=0), text.count("=")]),
    ]


def _brief_summary(surprisal: np.ndarray) -> list[float]:
    if not len(surprisal):
        return [0.0] * 5
    return [
        1.0,
        *np.log(np.add([surprisal.max(), surprisal.mean(), surprisal.sum(), surprisal[-4:].max()], 0.02)),
    ]
