"""Whether an answer is right. A score is the probability of passing these rules."""

import math
import re
import unicodedata

from credence.fitting.numbers import NUMBER, in_digits, parse_number
from credence.fitting.questions import Question

# A long reply that wanders past the right words has not answered with them.
_WORDS_THAT_ANSWER = 50
_FILLERS = frozenset({"a", "an", "the", "and", "of"})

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
_STATED = r"(?i:answer(?: is| would be)?|(?:correct|best) (?:option|choice)(?: is)?)[\s:*]*(?i:option )?"


def is_right(question: Question, reply: str) -> bool:
    if not question.answers:
        return bool(_NO_ANSWER.search(reply))
    said = _words(reply)
    is_echo = len(said) >= 4 and _contains(_words(question.question), said)
    if is_echo:
        return False
    if question.task == "choice":
        return chosen_label(question, reply) in question.answers
    if question.task == "math":
        value = final_number(reply, question.question)
        return value is not None and any(_same_number(value, parse_number(a)) for a in question.answers)
    return not _REFUSAL.match(reply) and any(_gives(question, reply, a) for a in _accepted(question))


def chosen_label(question: Question, reply: str) -> str | None:
    """None where the reply picks no option or several, or its letter and its text disagree."""
    label = "|".join(re.escape(option.label) for option in question.choices)
    # "A" can open a sentence, so a label must be followed by punctuation or the line's end.
    marked = rf"\(?({label})(?=[.):,*]|[ \t]*$| -)(.*)"
    stated = re.findall(
        rf"{_STATED}\(?({label})(?=[.):,*]|[ \t]*$| -| because| since| as )(.*)", reply, re.MULTILINE
    )
    listed = re.findall(rf"(?:^[\s*]*|\b[Oo]ption ){marked}", reply, re.MULTILINE)
    if not stated and len({found for found, _ in listed}) > 1:
        return None
    if stated or listed:
        found, rest = (stated or listed)[0]
        spelled = [option.label for option in question.choices if _words(option.text) == _words(rest)]
        return str(found) if not spelled or found in spelled else None
    said = _words(reply.strip().split("\n")[0])
    named = [option for option in question.choices if _contains(said, _words(option.text))]
    # "water" is also named by a reply that says "salt water".
    widest = [o for o in named if all(_contains(_words(o.text), _words(other.text)) for other in named)]
    return widest[0].label if len(widest) == 1 else None


def final_number(reply: str, question: str = "") -> float | None:
    """The number that a worked or a bare answer ends on."""
    text = reply if re.search(r"\d", reply) else in_digits(reply)
    stated = re.findall(
        rf"(?:\\boxed\{{|####|{_STATED})[\s$]*({NUMBER.pattern})(?![.,]?\d|\s*[-+*/x×÷=]\s*\$?\d)", text
    )
    if stated:
        return parse_number(stated[-1])
    sentences = [s for s in re.split(r"(?<=[.!?])\s+|\n", text) if NUMBER.search(s)]
    if not sentences:
        return None
    result = NUMBER.findall(sentences[-1].rpartition("=")[2]) or NUMBER.findall(sentences[-1])
    # In "7 are left after losing 3", the 3 only repeats the question.
    given = set(NUMBER.findall(question))
    novel = [number for number in result if number not in given] or result
    return parse_number(novel[0] if "=" in sentences[-1] else novel[-1])


def _same_number(value: float, expected: float | None) -> bool:
    """A whole number must be exact. Another may be rounded to two decimals."""
    if expected is None:
        return False
    return math.isclose(value, expected, rel_tol=1e-12, abs_tol=1e-9 if expected.is_integer() else 0.005)


def _accepted(question: Question) -> list[str]:
    """An alias is no answer where the question itself uses it: "Who was the Preston Plumber?"."""
    asked = _words(question.question)
    if question.context or "or" in asked:  # spans of a passage, or a question that offers its options
        return question.answers
    main, *aliases = question.answers
    return [main, *(alias for alias in aliases if not set(_core(alias)) <= set(asked))]


def _core(accepted: str) -> list[str]:
    """Its words, without a remark in brackets."""
    return _words(re.sub(r"\(.*?\)", " ", accepted)) or _words(accepted)


def _gives(question: Question, reply: str, accepted: str) -> bool:
    wanted = _core(accepted)
    if reply.strip(" .\n").casefold() == accepted.casefold():
        return True
    if not wanted:
        return False
    if not re.search(r",| and ", accepted):
        reply = _first_guess(reply)
    said = _words(reply)[: _WORDS_THAT_ANSWER + len(wanted)]
    asked = _words(question.question)
    if wanted in (["yes"], ["no"]):
        return said[:1] == wanted
    if _contains(asked, wanted):
        # The question offers the answer, so repeating the question or ranking it second is not giving it.
        said = _words(re.sub(r"(?i)\bbetween [^,.]+ and [^,.]+,", "", reply))[: len(said)]
        said = _without_echoes(said, asked, len(wanted) + 2)
        return _contains(said[: said.index("than")] if "than" in said else said, wanted)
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


def _words(text: str) -> list[str]:
    """Without case, accents, articles or plural endings, and with numbers in digits."""
    text = re.sub(r"(?<=[a-z] )A\b(?! [A-Z])|^A$", "Ay", text)  # the letter in "vitamin A" is no article
    text = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    text = in_digits(re.sub(r"\bone of\b|['’]s\b|(?<=\d),(?=\d{3})|(?<=\d)(?:st|nd|rd|th)\b", "", text))
    words = re.findall(r"(?:(?<!\S)-)?\d+(?:\.\d+)?|[^\W\d_]+", text)
    singular = (re.sub(r"(?<=..)ie$", "y", re.sub(r"(?<=...)s$", "", word)) for word in words)
    return [word for word in singular if word not in _FILLERS]


def _contains(words: list[str], run: list[str]) -> bool:
    return bool(run) and f" {' '.join(run)} " in f" {' '.join(words)} "


def _without_echoes(said: list[str], asked: list[str], length: int) -> list[str]:
    starts = [i for i in range(len(said) - length + 1) if _contains(asked, said[i : i + length])]
    echoed = {i + offset for i in starts for offset in range(length)}
    return [word for i, word in enumerate(said) if i not in echoed]
