"""Whether a sentence ends at one place in a line, judged with at most one word of what follows.

sentencex knows abbreviations, and the words that begin sentences. It needs whole texts, and cuts inside
lists, citations and quotations, so it is asked about single words only.
"""

from collections.abc import Callable
from functools import lru_cache

import regex
import sentencex  # type: ignore[import-untyped]

# From the first characters of what may be a sentence: whether it is one, or None while more are needed.
Opening = Callable[[str], bool | None]

_CLOSERS = r"\"'’”»)\]}*_$」』）】》〉"
_EMOJI = r"[[\p{So}\p{Sk}\u200d\ufe0f]--[\x00-\u2000]]"
_CITATION = r"[\[【](?:[^\[\]【】]{0,16}\d[^\[\]【】]{0,12}|[a-z]|citation needed)[\]】](?:\([^\s()]*\))?"
_RAISED = r"[⁰¹²³⁴-⁹†‡]"
_LONGEST_OPENING = 32


def _pattern(text: str) -> regex.Pattern[str]:
    return regex.compile(text, regex.VERSION1)


def _ending(text: str) -> regex.Pattern[str]:
    """A pattern whose `match` looks at the end of a text."""
    return regex.compile(text, regex.VERSION1 | regex.REVERSE)


# What trails a stop stays with its sentence, and leaves that stop in force.
_STOP = _ending(
    r"(?P<stop>[.!?…।؟۔]|(?P<wide>[。！？｡]))"
    rf"(?P<trail>(?> ?{_CITATION}|[{_CLOSERS}]| ?{_RAISED}| ?{_EMOJI})*)(?P<space> ?)"
)
_GOES_ON = _pattern(rf"[\p{{Ll}}\p{{M}}.!?…।؟۔。！？｡,;:，、=×÷≈)\]}}」』）】》〉”]|{_RAISED}|{_EMOJI}")
_CLOSER = _pattern(f"[{_CLOSERS}]")
_WHOLE_CITATION = _pattern(_CITATION)
# A Chinese or Japanese quotation that is still open, or that is part of a longer sentence.
_IN_QUOTATION = _ending(r"[「『“（][^」』”）]*|\w[「『“（][^」』”）]*[」』”）]|[《〈][^》〉]*[》〉]?")
_LIST_MARKER = _ending(
    r"(?i)(?:(?:^[#>*_ -]*|; [*_]*)(?:step )?(?:\d{1,3}(?:\.\d+)*|[ivx]+|[a-z])|:[*_]* [*_]*[1ai])\."
)
_WORD = _ending(r"(?<![\w°'’])(?:\p{L}{1,2}\.)*\p{L}+\.")
_NEVER_LAST = {"e.g.", "i.e.", "vs.", "v.", "cf.", "viz.", "E.g.", "Cf.", "Mr.", "Mrs.", "Dr.", "Prof."}
# sentencex lacks these, which come before a number.
_NUMBERING = set(
    "tab. tbl. eq. eqs. eqn. figs. refs. vol. ch. chap. sect. para. thm. nr. p. ca. approx.".split()
)
_ALSO_WORDS = {"No.", "OK.", "Ok.", "May."}
# A capital letter that names an option, a class, a ruler or a unit, and is no one's initial.
_LABEL = _ending(
    r"(?:\b(?i:answer|option|choice)(?: is|:)[*: ]* \W{0,2}[A-E]|\w I|\p{Lu}\w+ [VX]|\d [A-Z]|"
    r"\b(?i:option|choice|answer|vitamin|hepatitis|type|plan|point|grade|class|group|part|appendix) [A-Z])\."
)
_NEXT_WORD = _pattern(r"\W{0,3}+(\w++)(\W)")


def opening_test(tail: str, character: str) -> bool | Opening:
    """Whether `character` begins a sentence after `tail`, or a test that tells from the next few."""
    if not (end := _STOP.match(tail)) or _GOES_ON.match(character):
        return False
    if end["wide"]:
        is_quoted = end["trail"] and character in "とっ"
        if is_quoted or (not end["space"] and _CLOSER.match(character)) or _IN_QUOTATION.match(tail):
            return False
    elif not end["space"]:
        return False
    sentence = tail[: end.end("stop")]
    if _LIST_MARKER.match(sentence):
        return False
    word = found[0] if (found := _WORD.match(sentence)) and not end["trail"] else ""
    if not word or not _is_abbreviation(word):
        return _is_no_citation if character in "[【" else True
    if word in _NEVER_LAST or character.isdigit() or character in "[(":
        return False
    is_plain = word in _ALSO_WORDS or (word.islower() and word.count(".") == 1 and word != "al.")
    return _is_no_label if is_plain or _LABEL.match(sentence) else _is_usual_opening


@lru_cache(maxsize=4096)
def _is_abbreviation(word: str) -> bool:
    if len(word) == 2:
        return word.isupper() or word.islower()
    if word.count(".") > 1 or word.casefold() in _NUMBERING or word in _NEVER_LAST:
        return True
    return len(sentencex.segment("en", f"It was the {word} Paris is big.")) == 1


def _is_no_citation(opening: str) -> bool | None:
    if opening[-1] in "]】\n" or len(opening) > _LONGEST_OPENING:
        return not _WHOLE_CITATION.fullmatch(opening)
    return None


def _is_no_label(opening: str) -> bool | None:
    """False for an initial, and for a number such as S2 or IV."""
    if not (word := _NEXT_WORD.match(opening)):
        return _undecided(opening)
    return not regex.fullmatch(r"\p{Lu}\.|\p{Lu}\d+\W|[IVX]{2,}\W", word[1] + word[2])


def _is_usual_opening(opening: str) -> bool | None:
    """True for a word such as "The" or "It", which is no part of a name."""
    if not (word := _NEXT_WORD.match(opening)):
        return _undecided(opening)
    return word[2] != "." and len(sentencex.segment("en", f"Take vitamin C. {word[1]} is")) > 1


def _undecided(opening: str) -> bool | None:
    return False if opening[-1] == "\n" or len(opening) > _LONGEST_OPENING else None
