"""The terms of a mathematical answer, and when two are equal."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from credence.answers.numbers import exact_number
from credence.answers.symbolic import formula_value, formulas_equal
from credence.answers.units import PERCENT, UNIT, Unit, conversion, unit_named


@dataclass(frozen=True)
class Term:
    """A number with its unit, or a formula."""

    written: str
    value: Fraction | None = None  # None for a formula, until `evaluated` finds that it is a number
    unit: Unit | None = None
    start: int = 0
    end: int = 0


_SUFFIX = re.compile(rf"(?<=[\d}}])(?!(?<=\d0)s\b|[a-z] ?[-+*=<>)}}])[ -]?({UNIT})")
_PREFIX = re.compile(r"[$€£¥](?= ?-?\.?\d)")
# Prose, and whatever else ends a formula. Commands and variables are matched first, and kept.
_PROSE = re.compile(
    r"(?P<kept>\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|\b(?:sin|cos|tan|log|ln|exp)(?=[(_])|"
    r"(?<=\d)[eE](?=[-+]?\d)|"
    r"(?<=\d)(?!st|nd|rd|th)[a-z]{1,2}(?![A-Za-z])|"
    r"[(\[][^(),\[\]A-Za-z]{1,30},[^()\[\]A-Za-z]{1,30}(?<!\d,\d{3})[)\]]|"
    r"(?<![A-Za-z'’])(?:[a-z](?= ?[-+*/^<>_)}] ?[\d(\\{a-z](?![a-z]{2})|[\^)}]| ?[<>]| \\[lg]e)|"
    r"(?:(?<=[-+*/^({}])|(?<=[-+*/] )|(?<=\\pi ))[a-z](?![A-Za-z])))|"
    r"[A-Za-z]+(?:-?\d+(?![.,]?\d))?(?: ?\^\{?\d\}?)?|[^\W\dA-Za-z_]+|\*\*|(?<=\d) (?=\(|\d+(?![\d/]))|"
    r"(?<!\d),|,(?!\d{3}(?!\d))|\.(?!\d)|(?<=[\w.])\.(?<!\d\.)|[^\w\s.,+*/^(){}\[\]<>\\-]|\n"
)
_RANGE = re.compile(r"([\d,.]+)-([\d,.]+)")


def terms_in(text: str) -> list[Term]:
    """The numbers and formulas of a text in plain notation, in order."""
    text = re.sub(r"\b(\d\d?):(\d\d)\b", r"\1.\2", text)  # a time of day is one number
    suffixes = {found.start(): found for found in _SUFFIX.finditer(text)}
    masked = _SUFFIX.sub(lambda found: "\0" * len(found[0]), text)
    masked = _PROSE.sub(lambda found: found["kept"] or "\0" * len(found[0]), masked)
    terms: list[Term] = []
    for run in re.finditer(r"[^\0]+", masked):
        written = _trimmed(run[0])
        if not re.search(r"\d|\\(?:pi|infty|frac|sqrt)|[a-z] ?[-+*/^] ?[a-z]", written):
            continue
        start = run.start() + run[0].index(written)
        end, unit = start + len(written), None
        if suffix := suffixes.get(end):
            end, unit = suffix.end(), unit_named(suffix[1])
        elif prefix := _PREFIX.search(text, max(start - 2, 0), start + 3):
            unit = unit_named(prefix[0])
        # "3-4" is two guesses, and no difference.
        parts = bounds.groups() if (bounds := _RANGE.fullmatch(written)) else [written]
        for part in parts:
            _append(terms, Term(part, exact_number(part), unit, start, end), text)
    return terms


def _trimmed(run: str) -> str:
    """Without the operators and brackets that belong to the prose around it."""
    run = re.sub(r"^(?:[\s+*/^_>)\]}]|- |\\(?:times|cdot|div)\b)+", "", run).rstrip(" \t-+*/^_<>([{\\")
    unclosed = sum(map(run.count, "([{")) - sum(map(run.count, ")]}"))
    if unclosed:
        return (run.lstrip("([{ ") if unclosed > 0 else run.rstrip(")]} ")).strip()
    return inner[1] if (inner := re.fullmatch(r"[(\[{] ?(-?[\d./]+) ?[)\]}]", run)) else run


def _append(terms: list[Term], term: Term, text: str) -> None:
    """Add a term, or add it to the last one where the two make one amount: 2 hours and 30 minutes."""
    last = terms[-1] if terms else Term("")
    if (
        last.unit
        and term.unit
        and last.value
        and term.value
        and text[last.end : term.start] in (" ", " and ")
    ):
        factor = conversion(term.unit, last.unit)
        if factor and term.value * factor < 1:
            terms[-1] = replace(last, written="", value=last.value + term.value * factor, end=term.end)
            return
    terms.append(term)


def evaluated(term: Term) -> Term:
    """The term with its value, if it is a formula for a number. It may block on math-verify."""
    return term if term.value is not None else replace(term, value=formula_value(term.written))


def same_terms(first: Term, second: Term) -> bool:
    """Whether two evaluated terms are equal. With two formulas, it blocks on math-verify."""
    if first.value is None and second.value is None:
        return formulas_equal(first.written, second.written)
    return same_quantity(first, second)


def same_quantity(first: Term, second: Term) -> bool:
    """Whether two numbers are equal in the same unit. A number without a unit takes the other's."""
    a, b = first.value, second.value
    if a is None or b is None:
        return False
    if first.unit and second.unit:
        factor = conversion(first.unit, second.unit)
        if factor != 1:
            return factor is not None and (_rounds_to(a * factor, second) or _rounds_to(b / factor, first))
    elif PERCENT in (first.unit, second.unit):
        share, bare = (first, second) if first.unit else (second, first)
        # 35% is 0.35 or 35, but 0.35% is not 0.35.
        percent, decimals = a if first.unit else b, len(share.written.partition(".")[2]) + 2
        fraction = Term(f"0.{'0' * decimals}", percent / 100)  # only its number of decimals is read
        return _either_rounds(fraction, bare) or (abs(percent) >= 1 and _either_rounds(share, bare))
    return _either_rounds(first, second)


def _either_rounds(first: Term, second: Term) -> bool:
    return _rounds_to(first.value, second) or _rounds_to(second.value, first)


def _rounds_to(value: Fraction | None, term: Term) -> bool:
    """A whole number must be exact. Another may be rounded to two or more decimals, if that is within 5%."""
    if value is None or term.value is None:
        return False
    error = abs(value - term.value)
    if value.denominator == term.value.denominator == 1:
        return error == 0
    decimals = re.fullmatch(r"-?[\d,]*\.(\d{2,})", term.written)
    if decimals and value.denominator != 1 and (term.value.denominator != 1):
        return error <= min(Fraction(1, 2 * 10 ** len(decimals[1])) + abs(value) / 10**12, abs(value) / 20)
    return error <= abs(value) / 10**12
