"""Texts as lists of words that compare equal however they were spelled."""

import re
import unicodedata

from credence.answers.numbers import in_digits, scaled_out

_FILLERS = frozenset({"a", "an", "the", "and", "of"})
# Chinese, Japanese, Thai, Lao, Myanmar and Khmer have no spaces, and Korean joins its particles to words.
UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\uac00-\ud7af"
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"  # Indic vowel signs are not `\w`
_WORD = re.compile(
    rf"[{UNSPACED}]|\b[a-z]{{1,3}}\d+[a-z][a-z\d]*|"  # H2O2 does not hold H2O
    r"(?:(?<![\w)%-])-)?\d+(?:\.\d+)?|"
    # A sign that ends a short word is part of a name: C++, F#, O-, Na+, A*.
    rf"{_LETTER}{{1,2}}(?:\+\+|[+#♭]|-(?! (?:and|or) \w+-)|(?<=\b[a-e])\*)(?![a-z*])(?:(?<=[+#♭])|(?!\w))|"
    rf"{_LETTER}+"
)
_SPELLED_SIGN = re.compile(r"\b(ab|[a-go])[- ](negative|positive|minus|plus plus|plus|sharp|flat)\b")
_SIGNS = {
    "negative": "-",
    "minus": "-",
    "positive": "+",
    "plus": "+",
    "plus plus": "++",
    "sharp": "#",
    "flat": "♭",
}
_LOOKALIKES = str.maketrans({"−": "-", "♯": "#", "’": "'", "ø": "o", "æ": "ae", "ł": "l", "đ": "d", "ı": "i"})
_ACCENT = re.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_NOISE = re.compile(
    r"\bone of\b|'s\b|(?<=\d),(?=\d{3})|(?<=\d)(?:st|nd|rd|th)\b|(?<=\b[a-z])\.(?=[a-z]\b)|(?<=\bnon)-"
)
_NUMERALS = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx".split()
# After a word: Henry VIII. "I" is a numeral only after a name, or at the end.
_ROMAN = re.compile(
    rf"(?<=[^\W\d] )(?:(?i:{'|'.join(n for n in _NUMERALS if len(n) > 1)})\b|[Ii](?=\.?$)|"
    r"I(?=[,.)]|'s| (?:of|was|is|in|and)\b))"
)
_PLURAL = re.compile(r"(?:(?<=..)ie|(?<=.[xo])e|(?<=[cs]h)e|(?<=ss)e)$")


def plain_words(text: str) -> list[str]:
    """Without case, accents, articles or plural endings, and with numbers in digits."""
    # The letter in "vitamin A" is no article.
    text = re.sub(
        r"(?<=[a-z] )A(?![\w+#*−-]|\.[A-Z]| [A-Z]| (?:neg|pos|sharp|flat|plus|minus))|^A$", "Ay", text
    )
    text = re.sub(r"\b[Aa](?= (?:neg|pos|sharp|flat|plus|minus)\w* \w)", "an", text.replace("**", ""))
    text = _ROMAN.sub(lambda found: str(_NUMERALS.index(found[0].lower()) + 1), text).casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        text = re.sub(r"(?<=\b[a-z])–(?!\w)|(?<!\S)–(?=\d)", "-", text.translate(_LOOKALIKES))
    text = _SPELLED_SIGN.sub(lambda found: found[1] + _SIGNS[found[2]], text)
    words = _WORD.findall(scaled_out(in_digits(_NOISE.sub("", text))))
    return [_singular(word) for word in words if word not in _FILLERS]


def _singular(word: str) -> str:
    if len(word) > 3 and word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]
    return _PLURAL.sub("y" if word.endswith("ie") else "", word) if word.endswith("e") else word


def contains(words: list[str], run: list[str]) -> bool:
    return bool(run) and f" {' '.join(run)} " in f" {' '.join(words)} "


# Words that frame an answer and are no part of it.
EMPTY_WORDS = frozenset(
    plain_words(
        "is are was were be been being it its this that these those they he she his her their in on at to "
        "for from by with as which who whom what has have had do does did called known named name answer "
        "correct question also yes I think believe sure certainly there or so how many much when where"
    )
)
TITLES = frozenset(plain_words("President Sir Mr Mrs Ms Dr Professor General Prime Minister"))
# With one of these, a name is another place's: West Virginia, New York.
PLACE_PREFIXES = frozenset("new north south east west northern".split())


def is_exact(word: str) -> bool:
    """Whether a plain word is a number or carries a sign, so that no other word can stand for it."""
    return (not word.isalpha() and word.isascii()) or word.endswith("♭")
