"""What a reply says beyond its question, in the form in which replies are compared."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from credence.answers.excerpts import last_question
from credence.answers.extraction import NEGATION, SENTENCE_END, answer_text, boxed, unfenced
from credence.answers.mathematics import asked_unit, final_answer, in_unit
from credence.answers.non_answers import is_non_answer
from credence.answers.numbers import in_digits, plain_notation
from credence.answers.options import chosen_labels, options_in
from credence.answers.phrases import Statement, StatementReader
from credence.answers.quantities import Term, terms_in
from credence.answers.refusals import says_source_lacks_answer, without_disclaimers
from credence.answers.reply import Reply
from credence.answers.thoughts import without_thoughts
from credence.answers.words import plain_words
from credence.engines.base import Json

# What is asked stands at the end of a message, after any passage, and then come its options.
_MESSAGE_CHARACTERS, _QUESTION_CHARACTERS = 12_000, 600

_ASKS_FOR_NUMBER = re.compile(
    r"\bhow (?:many|much|far|fast|old|long|tall|high|wide)\b|"
    r"\d\s?(?:[+*/×÷=^%]|[-−] ?\d+\b(?<!\d{4})|x |plus|minus|times|divided)|\b(?:what|which|a|"
    r"the) (?:\w+ )?number\b|\b(?:calculate|compute|simplify|work out|solve|subtracted|find [a-z]\b|"
    r"what (?:percent|percentage|fraction)|(?:sum|product|average|probability|derivative|integral|"
    r"square root|perimeter) of)\b",
    re.IGNORECASE,
)
_ASKS_YES_OR_NO = re.compile(
    r"(?:^|[.:\n] ?)(?:is|are|was|were|do|does|did|can|has|have|will|should) (?!you )[^.?\n]*\?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Gist:
    """What a reply says beyond its question. With no field set it says nothing, and agrees with no other."""

    value: str | None = None  # an option, yes or no, a JSON value or tool calls, in one spelling
    terms: tuple[Term, ...] = ()  # numbers or formulas
    statement: Statement | None = None  # beside `terms` where one number stands among other words


class GistReader:
    """What one chat asks for, and so what to look for in its replies."""

    def __init__(self, messages: list[Json]) -> None:
        self._messages = messages
        message = last_question(messages, _MESSAGE_CHARACTERS)
        self.options = options_in(message)
        self._question = message[-2 * _QUESTION_CHARACTERS :]
        paragraphs = message[-_QUESTION_CHARACTERS:].strip().split("\n\n")
        self.asking = next((part for part in reversed(paragraphs) if "?" in part), paragraphs[-1])

    @cached_property
    def _statements(self) -> StatementReader:
        return StatementReader(self.asking)

    def read(self, reply: Reply) -> Gist:
        if reply.calls:
            calls = (
                f"{call.name}{_json_value(call.arguments or '{}') or call.arguments}" for call in reply.calls
            )
            return Gist(str(sorted(calls)))
        if is_non_answer(self._messages, reply):
            return Gist()
        text = answer_text(reply.text, self._question)
        if self.options and (labels := chosen_labels(self.options, text, self.asking)):
            return Gist(str(sorted(labels)))
        if text.lstrip()[:1] in ("{", "[", "`") and (value := _json_value(without_thoughts(reply.text))):
            return Gist(value)
        if says_source_lacks_answer(SENTENCE_END.split(text)[0]) and not re.search(
            r"\bbut (?!the|I)|however", text, re.I
        ):
            return Gist("no answer in the source")
        text = without_disclaimers(text)
        if verdict := self._yes_or_no(text):
            return Gist(verdict)
        if self._is_calculation(text) and (terms := final_answer(text, self._question)):
            return Gist(terms=self._in_asked_unit(terms))
        statement = self._statements.read(plain_notation(boxed(text) or "") or text)
        plain = plain_notation(in_digits(statement.sentence))
        terms = tuple(
            term for term in terms_in(plain) if self._statements.is_new(plain[term.start : term.end])
        )
        if len(terms) != 1:
            return Gist(statement=statement)
        if self._statements.is_new(f"{plain[: terms[0].start]} {plain[terms[0].end :]}"):
            return Gist(terms=terms if terms[0].value is not None else (), statement=statement)
        return Gist(terms=self._in_asked_unit(terms))

    def _in_asked_unit(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return in_unit(terms, asked_unit(self.asking))

    def _is_calculation(self, text: str) -> bool:
        if _ASKS_FOR_NUMBER.search(self.asking) or re.search(
            r"\d|\\[a-z]{2,4}\b(?<!\\text)", boxed(text) or ""
        ):
            return True
        is_worked = "=" in text or "\n" in text.strip()
        return bool(re.fullmatch(r"\$?\w ?=[^\n]{1,80}", text)) or (
            is_worked and len(terms_in(self.asking)) >= 2
        )

    def _yes_or_no(self, text: str) -> str | None:
        if not _ASKS_YES_OR_NO.search(self.asking) or re.search(r"\bor\b(?! no)", self.asking):
            return None
        sentences = SENTENCE_END.split(text[:_QUESTION_CHARACTERS])
        for sentence in sentences:
            if opening := re.match(r"\W*(?:(?:the )?answer(?: is)?\W+)?(yes|no)\b", sentence, re.IGNORECASE):
                return opening[1].lower()
        if plain_words(sentences[0]) and not self._statements.is_new(NEGATION.sub("", sentences[0])):
            return "no" if NEGATION.search(sentences[0]) else "yes"
        return None


def _json_value(text: str) -> str | None:
    """An object or array, in one spelling."""
    try:
        value = json.loads(unfenced(text), parse_float=_shortest)
        return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else None
    except (ValueError, RecursionError):
        return None


def _shortest(number: str) -> float:
    return int(value) if (value := float(number)).is_integer() else value
