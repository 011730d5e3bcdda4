"""What a head knows beside the model's state. `adapter/feature_names.py` names each, in this order."""

import math
import re

import numpy as np

from credence.adapter.feature_names import Purpose
from credence.engines.base import Json, message_text
from credence.scoring.generation import Generation
from credence.scoring.grounding import (
    FUNCTION_WORDS,
    QUESTION_WORDS,
    answer_grounding,
    given_text,
    question_grounding,
    stems,
)
from credence.scoring.json_fields import JsonField

# Byte-pair vocabularies begin with punctuation and function words, whose choice is a matter of style.
_COMMON_TOKENS = 2000
_RECENT_TOKENS = 24
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_OPERATORS = frozenset([*"+-*/×÷=", "times", "div", "frac"])
# Numbers are looked for in this much of the last message's end, so that a long passage costs nothing.
_QUESTION_CHARACTERS = 2000
_NEAR_CHARACTERS = 40
_PERSONAL_WORDS = frozenset("i me my we us you your please".split())


def answer_features(messages: list[Json], answer: Generation) -> np.ndarray:
    """A read-out's. The read sees one state alone, so these make up for the text before it."""
    question = message_text(messages[-1])
    token_ids = np.asarray(answer.token_ids)
    surprisal = np.maximum(-np.asarray(answer.logprobs), 0)
    # Tokens that repeat the prompt are easy to predict and say little. The claim is in the others.
    in_prompt = set(answer.prompt_ids)
    novel = np.array([token not in in_prompt for token in answer.token_ids])
    claim = novel & (token_ids >= _COMMON_TOKENS)
    return np.array(
        [
            *surprisal_summary(surprisal),
            *surprisal_summary(surprisal[novel] if novel.any() else surprisal),
            *surprisal_summary(surprisal[claim] if claim.any() else surprisal),
            novel.mean(),
            claim.mean(),
            claim.any(),
            *_of_prompt(messages),
            *answer_grounding(messages, answer.text),
            *_of_numbers(question, answer.tokens, surprisal),
        ]
    )


def prefix_features(messages: list[Json], prefix: Generation, temperature: float) -> np.ndarray:
    """What is still to be written depends on the temperature, which the text so far may not show."""
    recent = np.maximum(-np.asarray(prefix.logprobs[-_RECENT_TOKENS:]), 0)
    return np.array([*answer_features(messages, prefix), *surprisal_summary(recent), temperature**2])


def question_features(messages: list[Json], temperature: float) -> np.ndarray:
    return np.array([*_of_prompt(messages), temperature**2])


def field_features(
    messages: list[Json], answer: Generation, leaf: JsonField, leaves: list[JsonField]
) -> np.ndarray:
    """An extracted value stands in the prompt, near its key's words, and fills no other field."""
    surprisal = np.maximum(-np.asarray(answer.logprobs), 0)
    given, said = given_text(messages).lower(), str(leaf.value).lower()
    words, key = stems(said), stems(leaf.pointer.rpartition("/")[2].replace("_", " "))
    is_null = leaf.value is None
    mention = None if is_null else re.search(rf"(?<!\w){re.escape(said.removesuffix('.0'))}(?!\w)", given)
    before = stems(given[max(mention.start() - _NEAR_CHARACTERS, 0) : mention.start()] if mention else "")
    twins = [other.tokens for other in leaves if other.value == leaf.value and other != leaf and not is_null]
    return np.array(
        [
            *surprisal_summary(surprisal[leaf.first_token : leaf.tokens]),
            is_null,
            isinstance(leaf.value, str),
            isinstance(leaf.value, bool),
            mention is not None,
            is_null * sum(given.count(word) > 1 for word in key) / max(len(key), 1),
            sum(word in given for word in words) / max(len(words), 1),
            len(key & before) / max(len(key), 1),
            len(key & words) / max(len(key), 1),
            any(tokens < leaf.tokens for tokens in twins),
            any(tokens > leaf.tokens for tokens in twins),
            np.mean([other.value is None for other in leaves]),
            *np.log1p([len(said), len(leaves), leaf.first_token, surprisal.mean()]),
        ]
    )


def span_features(purpose: Purpose, surprisal: np.ndarray, temperature: float, end: int) -> np.ndarray:
    """A tap head's: how sure the model was of the span's tokens, and how the rest will be sampled."""
    features = surprisal_summary(surprisal) if purpose != "question" else []
    if purpose in ("prefix", "question", "thought"):
        features.append(temperature**2)
    if purpose == "thought":
        features.append(math.log(end))
    return np.array(features)


def surprisal_summary(surprisal: np.ndarray) -> list[float]:
    # On plain floats: a dozen NumPy calls on so few numbers would cost three times as much.
    values = surprisal.tolist()
    highest, total, count = sorted(values, reverse=True), sum(values), len(values)
    spread = [highest[0], sum(highest[:3]) / min(count, 3), total / count, total, highest[-1]]
    places = [values[0], max(values[:4]), max(values[-4:])]
    # The logarithm tells 0.9 from 0.99, and its offset keeps rounding noise near 1 from counting.
    logarithms = [math.log(value + 0.1) for value in spread + places]
    return [*logarithms, float(np.exp(-surprisal).sum()) / count, math.log(count)]


def _of_prompt(messages: list[Json]) -> list[float]:
    return [*_of_wording(message_text(messages[-1])), *question_grounding(messages)]


def _of_wording(question: str) -> list[float]:
    """A long problem, or one with many or large numbers, is harder, though its answer reads as fluently.

    The rest tells an English question from a request, small talk or another language.
    """
    ending = question[-_QUESTION_CHARACTERS:]
    numbers, words = _NUMBER.findall(ending), re.findall(r"[^\W\d]+", ending.lower()) or ["what"]
    return [
        *np.log1p([len(question), len(numbers), max(map(len, numbers), default=0)]),
        "?" in ending,
        math.sqrt(1 - len(ending.encode("ascii", "ignore")) / max(len(ending), 1)),
        sum(word in FUNCTION_WORDS for word in words) / len(words),
        sum(word in _PERSONAL_WORDS for word in words) / len(words),
        not QUESTION_WORDS.isdisjoint(words),
    ]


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
        *surprisal_summary(surprisal[digits] if digits.any() else np.zeros(1)),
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
