"""The final answer of a reply to a mathematical question, and when two such answers are equal."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

from credence.answers.extraction import STATED, affirmed, boxed
from credence.answers.numbers import in_digits, plain_notation
from credence.answers.quantities import Term, evaluated, same_terms, terms_in
from credence.answers.units import UNIT, Unit, conversion, unit_named
from credence.answers.words import EMPTY_WORDS, contains, plain_words

_MOST_TERMS, _SENTENCE_CHARACTERS = 6, 600
_STATEMENT = re.compile(
    rf"(?:^#### (?=[$€£-]{{0,2}}\d[^\sA-Za-z]*(?<!\.)(?: \w+)?\.?$)|{STATED})(?=(.{{1,300}}))", re.MULTILINE
)
_BOLD = re.compile(r"(?<![\w*])(?:\*\*|__)(?!Step|Part|Case)([^*_\n]{1,40})(?<!:)(?:\*\*|__)(?![\w:])")
_NUMBERING = re.compile(r"^[ #*]{0,8}(?:\d{1,2}[.)]\**(?= \S)|-(?= ))|\b[Ss]tep \d+", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_CONCLUDES = re.compile(
    r"=|\b(?:so|therefore|thus|hence|total|altogether|finally|leaves|gives)\b", re.IGNORECASE
)
_CHECKS = re.compile(
    r"\W*(?:check|to (?:check|verify)|verif|let['’]?s (?:check|verify)|note\b)", re.IGNORECASE
)
_ASIDE = re.compile(
    r"\b(?:after|before|because|since|out of|which|when|if|given|compared|than|(?:up|down) from)\b|\("
)
_ALTERNATIVE = re.compile(r"(?: [a-z]+)?,? (?:or(?: maybe| perhaps| possibly)?) (?:\w ?= ?)?[$€£]?|")
_LISTED = re.compile(r"(?:,| and|, and|;) (?:\w(?:_\w)? ?= ?)?[$€£]?")
_ASKS_YEAR = re.compile(r"\b(?:what|which) year\b|(?:^|[.?\n] ?)when\b[^,.]*$", re.IGNORECASE)
_ASKED_UNIT = re.compile(
    rf"\b(?:[Hh]ow many (?:more |fewer )?|[Ww]hat (?=percent)|[Ii]n )(?=\w\w)({UNIT})(?! of the)"
)


def final_answer(reply: str, question: str = "") -> tuple[Term, ...]:
    """The term that a worked or a bare answer ends on, or several where it lists solutions or guesses."""
    text = plain_notation(reply if re.search(r"\d", reply) else in_digits(reply))
    if box := boxed(text):
        return _boxed_answer(box[:_SENTENCE_CHARACTERS])
    text = _NUMBERING.sub("", affirmed(text, question))
    question = plain_notation(question)
    given = {term.value for term in terms_in(question)}
    for statement in reversed(_STATEMENT.findall(text)[-4:]):
        if terms := _stated_answer(_SENTENCE_END.split(statement)[0]):
            return terms
    for bold in list(_BOLD.finditer(text))[-1:]:
        terms = _stated_answer(bold[1])
        if terms and terms[0].value not in given and not _CONCLUDES.search(text, bold.end()):
            return terms
    if _ASKS_YEAR.search(question):
        years = [
            t
            for t in terms_in(text[:_SENTENCE_CHARACTERS])
            if re.fullmatch(r"[12]\d{3}", t.written) and t.value not in given
        ]
        if years:
            return _with_alternatives(years[0], years, text)
    sentence = _concluding_sentence(text, question)[-_SENTENCE_CHARACTERS:]
    terms = tuple(terms_in(sentence))
    if not terms:
        return ()
    if "=" in sentence and (results := [t for t in terms if t.start > sentence.rindex("=")]):
        # In "= 7 after losing 3", the result comes first.
        return _with_alternatives(results[0], terms, sentence)
    return _with_alternatives(_likeliest(terms, sentence, question, given), terms, sentence)


def _boxed_answer(box: str) -> tuple[Term, ...]:
    terms = terms_in(box.rpartition("=")[2])
    is_whole = not re.search(r"[A-Za-z\\!|]", box[: terms[0].start].rpartition("=")[2]) if terms else False
    if (
        re.search(r"\\begin|\\[{]|[!|]", box)
        or not terms
        or not (is_whole or re.search(r"[A-Za-z]{2} |=", box))
    ):
        return (Term(box),)
    return _stated_answer(box)


def _stated_answer(text: str) -> tuple[Term, ...]:
    """The first term after the last equals sign, and those that are listed with it."""
    text = re.split(r",? (?:because|since|as|which)\b|(?<=\d) \((?=.*=)", text)[0]
    terms = terms_in(text)
    results = [term for term in terms if term.start > text.rfind("=")]
    return _with_alternatives(results[0], terms, text, is_stated=True) if results else ()


def _concluding_sentence(text: str, question: str) -> str:
    """The last sentence with a number, passing over checks and closing remarks about something else."""
    sentences = [s for s in _SENTENCE_END.split(text) if re.search(r"\d|\\(?:pi|infty)", s)][-6:]
    topic = set(plain_words(question)) - EMPTY_WORDS
    for sentence in reversed(sentences):
        if not _CHECKS.match(sentence) and (
            _CONCLUDES.search(sentence) or topic & set(plain_words(sentence))
        ):
            return sentence
    return sentences[-1] if sentences else text


def _likeliest(terms: Sequence[Term], sentence: str, question: str, given: set[Fraction | None]) -> Term:
    """The last term that is new, counts the thing asked for, and is in no aside, as far as any is."""
    counted = set(plain_words(" ".join(re.findall(r"(?i)\bhow many (?:more )?(\w+)", question))))
    aside = _ASIDE.search(sentence, terms[0].end)
    tests: list[Callable[[Term], object]] = [
        lambda term: term.value not in given,
        lambda term: not aside or term.start < aside.start(),
        lambda term: counted & set(plain_words(sentence[term.start : term.end + 30])[1:3]),
    ]
    for test in tests:
        terms = list(filter(test, terms)) or terms
    return terms[-1]


def _with_alternatives(
    term: Term, terms: Sequence[Term], text: str, is_stated: bool = False
) -> tuple[Term, ...]:
    """A term with its neighbours in a list: "15 or 16", "between 3 and 4", "x = 2, x = 3"."""
    is_list = is_stated or re.search(r"\b(?:between|solutions|roots|or)\b|\b(\w) ?=.*\b\1 ?=", text)
    groups: list[list[Term]] = []
    for each in terms:
        between = text[groups[-1][-1].end : each.start] if groups else "."
        is_range = between == " to " and "from" not in text
        if is_range or _ALTERNATIVE.fullmatch(between) or (is_list and _LISTED.fullmatch(between)):
            groups[-1].append(each)
        else:
            groups.append([each])
    return tuple(next(group for group in groups if term in group)[:_MOST_TERMS])


def asked_unit(question: str) -> Unit | None:
    """The unit in which the question's last sentence wants its answer."""
    sentences = _SENTENCE_END.split(question.strip())
    asking = " ".join(sentences[-2:] if "?" not in sentences[-1] else sentences[-1:])
    found = _ASKED_UNIT.search(plain_notation(asking))
    return unit_named(found[1]) if found else None


def in_unit(terms: Sequence[Term], unit: Unit | None) -> tuple[Term, ...]:
    """The terms, of which those without a unit take this one."""
    return tuple(replace(term, unit=term.unit or unit) for term in terms)


def same_solutions(
    first: Sequence[Term], second: Sequence[Term], same: Callable[[Term, Term], bool] = same_terms
) -> bool:
    """Whether two answers hold the same evaluated terms, in any order."""
    return (
        bool(first)
        and all(any(same(a, b) for b in second) for a in first)
        and all(any(same(a, b) for a in first) for b in second)
    )


def gives_result(question: str, reply: str, accepted: str) -> bool:
    """Whether a reply's final answer equals the accepted one. It may block on math-verify."""
    if len(said := plain_words(reply)) >= 4 and contains(plain_words(question), said):
        return False  # it only quotes the problem
    given = [evaluated(term) for term in final_answer(reply, question)]
    wanted = [evaluated(term) for term in _boxed_answer(plain_notation(boxed(accepted) or accepted).strip())]
    # The question's unit settles "7 hours" for "How many minutes?", and says nothing against "7 cups".
    unit = asked_unit(question)
    if unit and all(term.unit and conversion(term.unit, unit) for term in given):
        if same_solutions(given, in_unit(wanted, unit)):
            return True
        if all(term.unit != unit and conversion(term.unit or unit, unit) != 1 for term in given):
            return False
    return same_solutions(given, wanted)
