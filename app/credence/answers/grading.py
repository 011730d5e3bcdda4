"""Whether an answer is right. A score is the probability of passing these rules."""

import math
import re
from typing import Any

from credence.answers.extraction import (
    chosen_label,
    contains,
    final_number,
    plain_words,
    unfenced,
    without_thoughts,
)
from credence.answers.json_leaves import leaves_in
from credence.answers.numbers import parse_number
from credence.answers.question import Question
from credence.answers.reply import Reply

# A long reply that wanders past the right words has not answered with them.
_WORDS_THAT_ANSWER = 50


_NOT = r"(?:\bnot|n['’]t|\bnever) (?:\w+ly |be )?"
_NO_ANSWER = re.compile(
    rf"\b(?:passage|text|context|article|paragraph|I)\b[^.\n]{{0,30}}{_NOT}"
    r"(?:know|say|state|mention|specify|provide|contain|hold|answer|determine|give)|"
    rf"{_NOT}(?:known|stated|mentioned|specified|determined|answered|(?:provided|given) in)\b|"
    r"\b(?:no (?:information|answer|mention)|unanswerable)\b|^\W*unknown\W*$",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"\W*(?:(?:I['’]m )?(?:sorry|not sure)|I (?:do not|don['’]t) know|(?:I have )?no idea)\b", re.IGNORECASE
)
_ITEM = r"(?:[^\s,.;:]+ ){0,2}[^\s,.;:]+"
# What follows the first of three or more guesses.
_FURTHER_GUESSES = re.compile(rf"(?:, {_ITEM})+,? or {_ITEM}|(?: or {_ITEM}){{2,}}")
_BARE_LIST = re.compile(rf"\s*({_ITEM})(?:, {_ITEM}){{3,}}\.?\s*")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]", re.MULTILINE)


def is_right(question: Question, reply: str) -> bool:
    reply = unfenced(without_thoughts(reply))
    if question.task == "json":
        given = leaves_in(reply)
        return any(
            given.keys() == wanted.keys() and all(_same_value(given[p], wanted[p]) for p in wanted)
            for wanted in map(leaves_in, question.answers)
        )
    if reply.lstrip().startswith("{") and (values := leaves_in(reply)):
        reply = "\n".join(map(str, values.values()))  # without keys and punctuation
    if not question.answers:
        return bool(_NO_ANSWER.search(reply))
    said = plain_words(reply)
    is_echo = len(said) >= 4 and contains(plain_words(question.question), said)
    if is_echo:
        return False
    if question.task == "choice":
        return (
            chosen_label({option.label: option.text for option in question.choices}, reply)
            in question.answers
        )
    if question.task == "math":
        value = final_number(reply, question.question)
        return value is not None and any(_same_number(value, parse_number(a)) for a in question.answers)
    return not _REFUSAL.match(reply) and any(_gives(question, reply, a) for a in _accepted(question))


def is_field_right(question: Question, pointer: str, value: Any, reply: Reply) -> bool:
    """A field that the right object lacks is right only as null."""
    pointer = pointer.removeprefix("/0") if reply.calls else pointer
    return any(_same_value(value, leaves_in(answer).get(pointer)) for answer in question.answers)


def _same_value(given: Any, wanted: Any) -> bool:
    if isinstance(given, str) and isinstance(wanted, str):
        return given.casefold().strip(" .").split() == wanted.casefold().strip(" .").split()
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _same_number(value: float, expected: float | None) -> bool:
    """A whole number must be exact. Another may be rounded to two decimals."""
    if expected is None:
        return False
    return math.isclose(value, expected, rel_tol=1e-12, abs_tol=1e-9 if expected.is_integer() else 0.005)


def _accepted(question: Question) -> list[str]:
    """An alias is no answer where the question itself uses it: "Who was the Preston Plumber?"."""
    asked = plain_words(question.question)
    if question.context or "or" in asked:  # spans of a passage, or a question that offers its options
        return question.answers
    main, *aliases = question.answers
    return [main, *(alias for alias in aliases if not set(_core(alias)) <= set(asked))]


def _core(accepted: str) -> list[str]:
    """Its words, without a remark in brackets."""
    return plain_words(re.sub(r"\(.*?\)", " ", accepted)) or plain_words(accepted)


def _gives(question: Question, reply: str, accepted: str) -> bool:
    wanted = _core(accepted)
    if reply.strip(" .\n").casefold() == accepted.casefold():
        return True
    if not wanted:
        return False
    if not re.search(r",| and ", accepted):
        reply = _first_guess(reply)
    said = plain_words(reply)[: _WORDS_THAT_ANSWER + len(wanted)]
    asked = plain_words(question.question)
    if wanted in (["yes"], ["no"]):
        return said[:1] == wanted
    if contains(asked, wanted):
        # The question offers the answer, so repeating the question or ranking it second is not giving it.
        said = plain_words(re.sub(r"(?i)\bbetween [^,.]+ and [^,.]+,", "", reply))[: len(said)]
        said = _without_echoes(said, asked, len(wanted) + 2)
        return contains(said[: said.index("than")] if "than" in said else said, wanted)
    if len(wanted) == 2 and accepted.istitle() and said == wanted[1:] and said[0] not in asked:
        return True  # a bare surname
    # "Victoria" answers "Which lake...?" as well as "Lake Victoria" does. Dates come in any order.
    needed = set(wanted) - set(asked) or set(wanted)
    return any(
        needed <= set(said[start : start + len(wanted) + 1]) and said[start - 1 : start] != ["not"]
        for start, word in enumerate(said)
        if word in needed
    )


def _first_guess(reply: str) -> str:
    bullets = list(_BULLET.finditer(reply))
    if len(bullets) >= 3:
        reply = reply[: bullets[1].start()]
    bare_list = _BARE_LIST.fullmatch(reply)
    return bare_list[1] if bare_list else _FURTHER_GUESSES.sub("", reply)


def _without_echoes(said: list[str], asked: list[str], length: int) -> list[str]:
    starts = [i for i in range(len(said) - length + 1) if contains(asked, said[i : i + length])]
    echoed = {i + offset for i in starts for offset in range(length)}
    return [word for i, word in enumerate(said) if i not in echoed]
