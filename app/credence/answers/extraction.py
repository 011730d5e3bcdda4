"""Finding the option, the number or the words that a reply answers with."""

import re
import unicodedata
from collections.abc import Mapping

from credence.answers.numbers import NUMBER, in_digits, in_one_piece, parse_number

_FILLERS = frozenset({"a", "an", "the", "and", "of"})
_STATED = r"(?i:answer(?: is| would be)?|(?:correct|best) (?:option|choice)(?: is)?)[\s:*]{0,8}(?i:option )?"


def without_thoughts(reply: str) -> str:
    """An engine without a reasoning parser leaves them in the content."""
    return reply.rpartition("</think>")[2]


def unfenced(reply: str) -> str:
    fenced = re.fullmatch(r"```\w*\n(.*)```", reply.strip(), re.DOTALL)
    return fenced[1] if fenced else reply


def chosen_label(options: Mapping[str, str], reply: str) -> str | None:
    """None where the reply picks no option or several, or its letter and its text disagree."""
    labels = "|".join(map(re.escape, options))
    # "A" can open a sentence, so a label must be followed by punctuation or the line's end.
    marked = rf"\(?({labels})(?=[.):,*]|[ \t]*$| -)(.*)"
    stated = re.findall(
        rf"{_STATED}\(?({labels})(?=[.):,*]|[ \t]*$| -| because| since| as )(?=(.{{0,300}}))",
        reply,
        re.MULTILINE,
    )
    listed = re.findall(rf"(?:^[ \t*]{{0,16}}|\b[Oo]ption ){marked}", reply, re.MULTILINE)
    if not stated and len({found for found, _ in listed}) > 1:
        return None
    if stated or listed:
        found, rest = stated[-1] if stated else listed[0]
        spelled = [label for label, text in options.items() if plain_words(text) == plain_words(rest)]
        return str(found) if not spelled or found in spelled else None
    said = plain_words(reply.strip().split("\n")[0])
    named = {label: plain_words(text) for label, text in options.items() if contains(said, plain_words(text))}
    # "water" is also named by a reply that says "salt water".
    widest = [
        label for label, words in named.items() if all(contains(words, other) for other in named.values())
    ]
    return widest[0] if len(widest) == 1 else None


def final_number(reply: str, question: str = "") -> float | None:
    """The number that a worked or a bare answer ends on."""
    text = in_one_piece(reply if re.search(r"\d", reply) else in_digits(reply))
    stated = re.findall(
        rf"(?:\\boxed\{{|####|{_STATED})[\s$]{{0,8}}({NUMBER.pattern})(?![.,]?\d|\s*[-+*/x×÷=]\s*\$?\d)", text
    )
    if stated:
        return parse_number(stated[-1])
    sentences = [s for s in re.split(r"(?<=[.!?])\s+|\n", text) if NUMBER.search(s)]
    if not sentences:
        return None
    result = NUMBER.findall(sentences[-1].rpartition("=")[2]) or NUMBER.findall(sentences[-1])
    # In "7 are left after losing 3", the 3 only repeats the question.
    given = set(NUMBER.findall(in_one_piece(question)))
    novel = [number for number in result if number not in given] or result
    return parse_number(novel[0] if "=" in sentences[-1] else novel[-1])


def plain_words(text: str) -> list[str]:
    """Without case, accents, articles or plural endings, and with numbers in digits."""
    text = re.sub(r"(?<=[a-z] )A\b(?! [A-Z])|^A$", "Ay", text)  # the letter in "vitamin A" is no article
    text = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    text = in_digits(re.sub(r"\bone of\b|['’]s\b|(?<=\d),(?=\d{3})|(?<=\d)(?:st|nd|rd|th)\b", "", text))
    words = re.findall(r"(?:(?<!\S)-)?\d+(?:\.\d+)?|[^\W\d_]+", text)
    singular = (re.sub(r"(?<=..)ie$", "y", re.sub(r"(?<=...)s$", "", word)) for word in words)
    return [word for word in singular if word not in _FILLERS]


def contains(words: list[str], run: list[str]) -> bool:
    return bool(run) and f" {' '.join(run)} " in f" {' '.join(words)} "
