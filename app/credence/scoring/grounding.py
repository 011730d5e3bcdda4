"""How well a question and its answer match the passages in the prompt, by shared words."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from credence.engines.base import Json, message_text
from credence.memo import once_a_request

QUESTION_COUNT, ANSWER_COUNT = 6, 10
_FEWEST_WORDS = 30  # with fewer, the rest of the prompt is an instruction
_MOST_CHARACTERS = 64_000
_QUESTION_CHARACTERS, _ANSWER_CHARACTERS = 600, 400
_STEM = 5
_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
QUESTION_WORDS = frozenset("what which who whom whose when where why how".split())
FUNCTION_WORDS = QUESTION_WORDS | frozenset(
    "a an the of in on at to for from by with as and or is are was were be been do does did has have had it "
    "its this that many much s question answer".split()
)


@dataclass(frozen=True)
class _Passages:
    asked: frozenset[str]
    sentences: list[frozenset[str]]
    rarity: dict[str, float]
    coverage: list[float]  # of the question's words by each sentence, the rare ones weighing more


def question_grounding(messages: list[Json]) -> list[float]:
    """Zeros where the prompt holds no passage."""
    if not (passages := _passages_in(messages)):
        return [0.0] * QUESTION_COUNT
    best, second, *_ = sorted([*passages.coverage, 0], reverse=True)
    missing = len(passages.asked - passages.rarity.keys())
    found = 1 - missing / max(len(passages.asked), 1)
    return [1.0, math.log(len(passages.sentences)), best, second, found, math.log1p(missing)]


def answer_grounding(messages: list[Json], answer: str) -> list[float]:
    """A right answer takes its new words from the sentence that best matches the question."""
    if not (passages := _passages_in(messages)):
        return [0.0] * ANSWER_COUNT
    said = stems(answer[:_ANSWER_CHARACTERS])
    new = said - passages.asked
    total = sum(passages.rarity.get(word, 1) for word in new) or 1
    support = [sum(passages.rarity[word] for word in new & s) / total for s in passages.sentences]
    pairs = list(zip(support, passages.coverage, strict=True))
    most_support, its_coverage = max(pairs)
    best_coverage, its_support = max((coverage, support) for support, coverage in pairs)
    return [
        float(not new),
        math.log1p(len(new)),
        len(new & passages.rarity.keys()) / max(len(new), 1),
        len(said & passages.asked) / max(len(passages.asked), 1),
        most_support,
        its_coverage,
        its_support,
        float(bool(new) and its_coverage == best_coverage),
        its_support * best_coverage,
        max(support * coverage for support, coverage in pairs),
    ]


def stems(text: str) -> frozenset[str]:
    return frozenset(word[:_STEM] for word in set(_WORD.findall(text.lower())) - FUNCTION_WORDS)


@once_a_request
def given_text(messages: list[Json]) -> str:
    """The end of what the model was told."""
    return "\n".join(message_text(m) for m in messages if m["role"] != "assistant")[-_MOST_CHARACTERS:]


def _passages_in(messages: list[Json]) -> _Passages | None:
    return _passages(given_text(messages))


@lru_cache(maxsize=64)  # each segment of an answer asks again
def _passages(text: str) -> _Passages | None:
    lines = text[-_QUESTION_CHARACTERS:].strip().split("\n")
    # Its line can be anywhere: before the passages, or above options and instructions.
    opening = text[:_QUESTION_CHARACTERS].split("\n")
    question = next((line for line in [*reversed(lines), *opening] if "?" in line), lines[-1])
    question = _SENTENCE_END.split(question[: question.rfind("?") + 1] or question)[-1]
    sentences = [words for part in _SENTENCE_END.split(text.replace(question, "")) if (words := stems(part))]
    counts = Counter(word for sentence in sentences for word in sentence)
    if len(counts) < _FEWEST_WORDS:
        return None
    unseen = math.log(2 * len(sentences) + 2)
    rarity = {word: math.log((len(sentences) + 1) / (count + 0.5)) / unseen for word, count in counts.items()}
    asked = stems(question)
    total = sum(rarity.get(word, 1) for word in asked) or 1
    return _Passages(asked, sentences, rarity, [sum(rarity[w] for w in asked & s) / total for s in sentences])
