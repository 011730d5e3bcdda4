"""Numbers as answers write them."""

import re

NUMBER = re.compile(
    r"(?:(?<![\w)])-)?(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:/[1-9]\d*)?"
)

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: value for value, word in enumerate(_SMALL)} | {
    word: 10 * value for value, word in enumerate(_TENS, start=2)
}
_ZEROS = {"hundred": "00", "thousand": "000"}
_SCALES = {"million": 1e6, "billion": 1e9}
_SPELLED = re.compile(
    rf"\b(?:({'|'.join(_TENS)})[- ]({'|'.join(_SMALL[1:10])})|({'|'.join(_VALUES)}))\b",
    re.IGNORECASE | re.ASCII,
)


def parse_number(text: str) -> float | None:
    """The value of a text such as `-3`, `1,200.50` or `3/4`."""
    if not NUMBER.fullmatch(text):
        return None
    numerator, _, denominator = text.replace(",", "").partition("/")
    return float(numerator) / float(denominator or 1)


def in_digits(text: str) -> str:
    """Rewrite the numbers from `zero` to `ninety-nine`, and round hundreds and thousands."""
    text = _SPELLED.sub(
        lambda match: str(sum(_VALUES[word.lower()] for word in match.groups() if word)), text
    )
    text = re.sub(r"\b(\d) hundred (?:and )?(\d\d?)\b", lambda match: f"{match[1]}{match[2]:0>2}", text)
    return re.sub(r"(?<=\d) (hundred|thousand)\b", lambda match: _ZEROS[match[1]], text)


def in_one_piece(text: str) -> str:
    """Rewrite `\\frac{1}{2}`, `-$5`, `5 million` and `3:30`, whose last digits alone are another number."""
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"(?<=-)\\?[$€£](?=\d)", "", text)
    text = re.sub(r"\b(\d\d?):(\d\d)\b", r"\1.\2", text)
    scaled = r"(?<![\d,.])(\d{1,4}(?:\.\d{1,6})?) ([mb]illion)\b"
    return re.sub(scaled, lambda match: f"{float(match[1]) * _SCALES[match[2]]:.0f}", text)
