"""The one way to decide that two replies give the same answer."""

import json
import re
from dataclasses import dataclass, field

import numpy as np

from credence.answers.embedder import Embedder
from credence.answers.extraction import chosen_label, final_number, plain_words, unfenced, without_thoughts
from credence.answers.numbers import NUMBER
from credence.answers.reply import Reply
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json, message_text

# The cosine from which two claims mean the same: where one only adds words to the other, where both are
# a few words that differ ("north" and "south" are close), and otherwise. Chosen on training questions.
_SIMILARITY_IF_CONTAINED, _SIMILARITY_IF_SHORT, _SIMILARITY = 0.5, 0.88, 0.6
_SHORT_WORDS = 3
# The answer is near a reply's start or its end. This also bounds the work.
_CLAIM_CHARACTERS = 400
# What is asked stands at the end of a message, after any passage.
_QUESTION_CHARACTERS = 600

_OPTION = re.compile(r"^[ \t]*\(?([A-Z])[.):][ \t]+(\S.*)$", re.MULTILINE)
_ASKS_FOR_NUMBER = re.compile(
    r"\bhow (?:many|much|far|fast|old|long|tall|high|wide)\b|"
    r"\d\s*(?:[-+*/×÷=^%]|x |plus|minus|times|divided)|\b(?:what|which|a|the) (?:\w+ )?number\b|"
    r"\b(?:calculate|work out|solve|subtracted|(?:sum|product|average) of)\b",
    re.IGNORECASE,
)
_ASKS_YES_OR_NO = re.compile(
    r"(?:^|[.:\n] *)(?:is|are|was|were|do|does|did|can|has|have|will|should) (?!you )[^.?\n]*\?",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[^\W\d_]{3}[.!?])(?<!Mrs\.)\s|(?<=\d\d[.!?])\s|(?<=[^:\s])[ \t]*\n")
_STATED_ANSWER = re.compile(r"\banswer(?: is|:)[\s:*]{0,8}(\w.*)", re.IGNORECASE)
_LEAD_IN = re.compile(r"\W*step \d", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:no|not|never|neither|none|cannot|false)\b|n['’]t\b", re.IGNORECASE)
_WORD = re.compile(r"\d[\d,.]*\d|[^\W_]+(?:['’][^\W_]+)?")
_EMPTY_WORDS = frozenset(
    plain_words(
        "is are was were be been being it its this that these those they he she his her their in on at to "
        "for from by with as which who whom what has have had do does did called known named name answer "
        "correct question also yes I think believe sure certainly"
    )
)


@dataclass(frozen=True)
class Claim:
    """What a reply says beyond its question."""

    value: str | None = None  # the option, number or JSON value, where there is one
    words: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    negated: bool = False
    meaning: np.ndarray | None = field(default=None, compare=False)


def same_answer(a: Claim, b: Claim) -> bool:
    """A reply that claims nothing agrees with no other."""
    if a.value is not None or b.value is not None:
        # A number may have been found as the answer in one reply, and among other words in the other.
        return a.value == b.value or {a.value} == b.numbers or {b.value} == a.numbers
    if a.meaning is None or b.meaning is None or a.negated != b.negated:
        return False
    # Embeddings put "12" next to "21", and one Adams next to another.
    if _conflict(a.numbers, b.numbers) or _conflict(a.names, b.names):
        return False
    fewer, more = sorted((len(a.names), len(b.names)))
    if a.words == b.words or 0 < more <= 2 * fewer:
        return True
    if not _conflict(a.words, b.words):
        needed = _SIMILARITY_IF_CONTAINED
    else:
        needed = _SIMILARITY_IF_SHORT if max(len(a.words), len(b.words)) <= _SHORT_WORDS else _SIMILARITY
    return float(a.meaning @ b.meaning) >= needed


def _conflict(a: frozenset[str], b: frozenset[str]) -> bool:
    return not (a <= b or b <= a)


class Clusters:
    """Groups the replies to one chat as they come. Each joins the first cluster whose first reply agrees."""

    def __init__(self, messages: list[Json], embedder: Embedder) -> None:
        self._question = message_text(messages[-1])
        self._options = _options_in(self._question)
        ending = self._question[-_QUESTION_CHARACTERS:]
        paragraphs = ending.strip().split("\n\n")
        asking = next((paragraph for paragraph in reversed(paragraphs) if "?" in paragraph), paragraphs[-1])
        self._asked = frozenset(plain_words(asking))
        self._wants_number = bool(_ASKS_FOR_NUMBER.search(asking))
        self._may_want_number = len(NUMBER.findall(asking)) >= 2
        self._offers_answers = "or" in self._asked
        self._wants_yes_or_no = bool(_ASKS_YES_OR_NO.search(asking)) and not self._offers_answers
        self._embedder = embedder
        self._leaders: list[Claim] = []

    @property
    def among_options(self) -> bool:
        return bool(self._options)

    def add(self, claim: Claim) -> int:
        for index, leader in enumerate(self._leaders):
            if same_answer(leader, claim):
                return index
        self._leaders.append(claim)
        return len(self._leaders) - 1

    async def claim(self, given: Reply) -> Claim:
        reply = without_thoughts(given.text)
        if given.calls:
            return Claim(str([(c.name, _json_value(c.arguments) or c.arguments) for c in given.calls]))
        if value := self._value(reply):
            return Claim(value)
        sentence = self._answering_part(reply)
        if self._offers_answers:
            sentence = sentence.partition(" than ")[0]
        written = [word for part in _SENTENCE_END.split(sentence) for word in _words_of(part)]
        spelled = {word: set(plain_words(word)) for word in written}
        told = {word: plain - _EMPTY_WORDS for word, plain in spelled.items()}
        # Where the question offers the answer, its own words are all that a reply has.
        novel = {word: plain - self._asked for word, plain in told.items() if plain - self._asked}
        kept = novel or {
            word: plain for word, plain in (told if any(told.values()) else spelled).items() if plain
        }
        negated = bool(_NEGATION.search(sentence))
        if self._wants_yes_or_no and written and (not novel or written[0].lower() in ("yes", "no")):
            return Claim("no" if negated and written[0].lower() != "yes" else "yes")
        words = frozenset().union(*kept.values())
        return Claim(
            words=words,
            numbers=frozenset(word for word in words if NUMBER.fullmatch(word)),
            names=frozenset().union(*(plain for word, plain in kept.items() if word[0].isupper())),
            negated=negated,
            meaning=await self._embedder.embed(" ".join(kept)) if kept else None,
        )

    def _answering_part(self, reply: str) -> str:
        """Replies that open alike may still answer differently, so a mere opening is never all of it."""
        reply = reply.strip()
        if stated := _STATED_ANSWER.findall(reply[-_CLAIM_CHARACTERS:]):
            return str(stated[-1])
        sentences = _SENTENCE_END.split(reply[:_CLAIM_CHARACTERS])
        for count, sentence in enumerate(sentences, start=1):
            written = _words_of(sentence)
            if self._wants_yes_or_no and written and written[0].lower() in ("yes", "no"):
                return sentence
            is_specific = (word[0].isupper() or word[0].isdigit() for word in written if self._is_new(word))
            if len(written) > 1 and any(is_specific) and not _LEAD_IN.match(sentence):
                return " ".join(sentences[:count])
        if len(reply) > _CLAIM_CHARACTERS:
            return f"{sentences[0]} {_SENTENCE_END.split(reply[-_CLAIM_CHARACTERS:])[-1]}"
        return reply

    def _is_new(self, word: str) -> bool:
        return bool(set(plain_words(word)) - _EMPTY_WORDS - self._asked)

    def _value(self, reply: str) -> str | None:
        if self._options:
            return chosen_label(self._options, reply)
        if value := _json_value(reply):
            return value
        if self._wants_number or (self._may_want_number and ("=" in reply or "\n" in reply.strip())):
            number = final_number(reply, self._question)
            return None if number is None else f"{number:.10g}"
        return None


async def cluster_numbers(messages: list[Json], replies: list[Reply], embedder: Embedder) -> list[int]:
    if len(replies) < 2:
        return [0] * len(replies)
    clusters = Clusters(messages, embedder)
    return list(map(clusters.add, await gather_or_cancel(map(clusters.claim, replies))))


def _words_of(sentence: str) -> list[str]:
    """A capital at the start marks a name only in a bare answer, or before another capital."""
    words = _WORD.findall(sentence)
    if words[1:] and (words[0] == "A" or words[1].islower()):
        words[0] = words[0].lower()
    return words


def _options_in(question: str) -> dict[str, str]:
    """The last run of lines labelled A, B, C and so on."""
    options: dict[str, str] = {}
    for label, text in _OPTION.findall(question):
        if label == "A":
            options = {}
        if label == chr(ord("A") + len(options)):
            options[label] = text
    return options if len(options) > 1 else {}


def _json_value(text: str) -> str | None:
    """An object or array, in one spelling."""
    try:
        value = json.loads(unfenced(text), parse_float=_shortest)
        return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else None
    except (ValueError, RecursionError):
        return None


def _shortest(number: str) -> float:
    return int(value) if (value := float(number)).is_integer() else value
