"""Numbers as answers write them: in digits, in words, in Unicode and in LaTeX."""

import re
import unicodedata
from fractions import Fraction

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: value for value, word in enumerate(_SMALL)} | {
    word: 10 * value for value, word in enumerate(_TENS, start=2)
}
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_PARTS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_SCALE = "|".join(_SCALES)
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})[- ](?:{'|'.join(_SMALL[1:10])})|{'|'.join(_VALUES)})\b"
_SPELLED = re.compile(
    rf"\b(?:{_BELOW_100}|"
    rf"a(?= (?:{_SCALE})\b))(?:(?: (?:{_SCALE})\b){{1,2}}(?:(?: and)? {_BELOW_100})?){{0,6}}",
    re.IGNORECASE | re.ASCII,
)
_SCALED = re.compile(rf"(?<![\d,.])(\d{{1,4}}(?:\.\d{{1,6}})?) ({_SCALE})\b")

# Lengths are bounded, since exact arithmetic on a number of any size could take any time.
_DECIMAL = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,80}|(?=\.\d))(?:\.\d{1,80})?"
_NUMBER = re.compile(
    r"(?P<sign>[-+])?(?:"
    r"(?:(?P<whole>\d{1,20}) )?(?P<over>\d{1,20}(?:\.\d{1,20})?)/(?P<under>[1-9]\d{0,20})|"
    rf"(?P<decimal>{_DECIMAL})(?:(?:[eE]| ?(?:\\times|\\cdot|"
    rf"\*) ?10\^[{{(]?)(?P<power>[-+]?\d{{1,2}})[}})]?)?)"
)
_FRACTION = re.compile(r"(\d?) ?\\frac\{(-?\d+)\}\{(\d+)\}")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SYMBOLS = str.maketrans(
    {"−": "-", "⁄": "/", "×": r" \times ", "·": r" \cdot ", "÷": r" \div ", "π": r"\pi ", "∞": r"\infty "}
    | {"±": r"\pm ", "≈": "=", "≤": r" \le ", "≥": r" \ge ", "。": ". "}
)
# In order. Each brings several ways to write a thing to one.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\\$", "＄"),  # set aside while the dollar signs around formulas go
        (r"\$\$|\\[()\[\]](?<!\\\\.)|\\(?:left|right|displaystyle|big|Big)\b", " "),
        (r"\$(?=\S)([^$\n]{0,300}[^\s$])\$(?!\d)|\$ ([^$\n]{1,300}) \$(?! ?\d)", r"\1\2"),
        ("＄", "$"),
        (r"(?<=\d)(?:\{,\}|,\\!|\\[,;: ]|~) ?(?=\d{3}(?!\d))", ","),
        (r"(?<![\d.,/])(\d{1,3}) (\d{3})(?: (\d{3}))?(?: (\d{3}))?(?![\d/-])", r"\1\2\3\4"),
        (r"(?<=\d)\{([.,])\}(?=\d)", "."),
        (r"(?<!\\)\\[,;:! ]|\\q?quad\b|~", " "),
        (r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf|it)|mbox)\{([^{}]*)\}", r" \1"),
        (r"\^ ?\{?\\circ\}?", "°"),
        (r"\\%", "%"),
        (r"\\approx\b", "="),
        (r"\\[dtc]?frac ?(?:\{ *(-?[\d.]+) *\}|(\d)) ?(?:\{ *([\d.]+) *\}|(\d))", r"\\frac{\1\2}{\3\4}"),
        (r"√ ?(?:(\d+(?:\.\d+)?|[a-z])|\(([^()]*)\))|(?<![\\\w])sqrt\(([^()]*)\)", r"\\sqrt{\1\2\3}"),
        (r"(?<![\\A-Za-z])pi\b", r"\\pi"),
        (r"(?<=\d)(?: x |x(?=10\^))(?=\d)", r" \\times "),
        (r"(?<![\w)}%])[–‐‑](?=[$€£]?\.?\d)|(?i:\bnegative |(?<![\d%] )\bminus )(?=[$€£]?\.?\d)", "-"),
        (r"-([$€£])(?=\.?\d)", r"\1-"),
        (r"(?<=\d) and (?:a|1) half\b", " 1/2"),
        (r"[ \t]+", " "),
        (r"(?:(?<=[{=(])|(?<== )|(?<=\bis ))- (?=[\d\\])", "-"),
        (r"(?<=\d) / (?=\d)", "/"),
    ]
]


def parse_number(text: str) -> float | None:
    """The value of a text such as `-3`, `1,200.50`, `3/4`, `4.2E+01` or `25%`."""
    value = exact_number(plain_notation(text).removesuffix("%"))
    return None if value is None else float(value / 100 if text.endswith("%") else value)


def exact_number(text: str) -> Fraction | None:
    """The value of a text in plain notation that is one number and nothing else."""
    found = _NUMBER.fullmatch(_FRACTION.sub(r"\1 \2/\3", text).strip().replace("- ", "-"))
    if not found:
        return None
    if found["under"]:
        value = int(found["whole"] or 0) + Fraction(found["over"]) / int(found["under"])
    else:
        value = Fraction(found["decimal"].replace(",", "")) * Fraction(10) ** int(found["power"] or 0)
    return -value if found["sign"] == "-" else value


def plain_notation(text: str) -> str:
    """The text with one spelling for signs, separators, fractions and powers, and without LaTeX's layout."""
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda found: f"^{{{found[0].translate(_SUPERSCRIPTS)}}}", text)
        text = unicodedata.normalize("NFKC", re.sub("(?=[¼-¾⅐-⅞])", " ", text)).translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return scaled_out(text)


def scaled_out(text: str) -> str:
    """Rewrite `2.5 million` in digits alone."""
    return _SCALED.sub(lambda found: f"{float(found[1]) * _SCALES[found[2]]:.15g}", text)


def in_digits(text: str) -> str:
    """Rewrite spelled whole numbers, such as `two hundred and six`, and fractions, such as `two thirds`."""
    text = _SPELLED.sub(lambda found: str(_spelled_value(found[0])), text)
    return re.sub(
        rf"\b([1-9])[- ]({'|'.join(_PARTS)})s?\b", lambda found: _as_fraction(*found.groups()), text
    )


def _as_fraction(count: str, part: str) -> str:
    """Four quarters are coins or periods, and no fraction."""
    return f"{count}/{_PARTS[part]}" if int(count) < _PARTS[part] else f"{count} {part}s"


def _spelled_value(words: str) -> int:
    total = group = 0
    for word in re.split("[- ]", words.lower()):
        scale = _SCALES.get(word, 1)
        group = group * scale + (_VALUES | {"a": 1}).get(word, 0)
        if scale >= 1000:
            total, group = total + group, 0
    return total + group
