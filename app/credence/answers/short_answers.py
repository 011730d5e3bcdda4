"""Whether a reply in words gives an accepted answer, as far as rules can tell."""

import re

from credence.answers.extraction import NEGATION, STATED, affirmed, boxed
from credence.answers.mathematics import asked_unit, in_unit
from credence.answers.numbers import in_digits, plain_notation
from credence.answers.quantities import same_quantity, terms_in
from credence.answers.question import Question
from credence.answers.refusals import without_disclaimers
from credence.answers.units import conversion
from credence.answers.words import EMPTY_WORDS, PLACE_PREFIXES, TITLES, UNSPACED, contains, plain_words

# A long reply that wanders past the right words has not answered with them.
_WORDS_THAT_ANSWER = 50
_CHARACTERS_THAT_ANSWER = 1200

_ITEM = r"(?:[^\s,.;:]{1,40} ){0,2}[^\s,.;:]{1,40}"
_NAME = r"(?:the )?[A-Z\d][^\s,.;:]{0,40}(?: [A-Z\d][^\s,.;:]{0,40}){0,3}"
_OR = r" or (?:maybe |perhaps |possibly |in )?"
# Alternatives that are names, fill the reply, or follow a word of doubt. Others may be synonyms.
_GUESSES = re.compile(
    rf"(?<!\S){_NAME}(?:, {_NAME}){{1,9}},?(?:{_OR}{_NAME})|(?<!\S){_NAME}(?:{_OR}{_NAME}){{1,9}}|"
    r"\A[A-Z][a-z]{2,20} ?/ ?[A-Z][a-z]{2,20}\W*\Z|"
    rf"\A(?i:it(?: is|['’]s) )?{_ITEM}(?:, {_ITEM}){{0,9}},?(?:{_OR}{_ITEM}){{1,9}}\W*\Z|"
    r"(?i:\b(?:either|maybe|perhaps|possibly|(?:could|might|may) be)\b[^.;\n]{1,80}?"
    r"(?:\bor\b|, (?:but it (?:could|might)|maybe|perhaps|possibly))[^.;,\n]{1,60})"
)
_OTHER_NAME = re.compile(r"(?:known as|called|named|termed) \W?$")
_BARE_LIST = re.compile(rf"\s*({_ITEM})(?:, {_ITEM}){{3,}}\.?\s*")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]", re.MULTILINE)
_FRAME = frozenset(
    plain_words("it its they their he she his her is are was were in into on at by to for with")
)
_ASKS_FOR_PERSON = re.compile(
    r"\b(?:who|whom|whose|(?:which|what) (?:[\w-]+ ){0,3}(?:president|minister|author|writer|poet|actor|"
    r"actress|painter|artist|composer|scientist|explorer|singer|leader|person|man|woman))\b",
    re.IGNORECASE,
)
_PROPER_NAME = re.compile(r"[A-ZÀ-Ý][\w'’-]*(?:(?:(?<=\b[A-Z])\.)? [A-ZÀ-Ý][\w'’-]*)*")
_YES, _NO = (["yes"], ["true"]), (["no"], ["false"])


def accepted_answers(question: Question) -> list[str]:
    """An alias is no answer where the question itself uses it: "Who was the Preston Plumber?"."""
    asked = plain_words(question.question)
    if question.context or "or" in asked:  # spans of a passage, or a question that offers its options
        return question.answers
    main, *aliases = question.answers
    return [main, *(alias for alias in aliases if not set(core_words(alias)) <= set(asked))]


def core_words(accepted: str) -> list[str]:
    """An accepted answer's words, without a remark in brackets."""
    return plain_words(re.sub(r"\(.*?\)", " ", accepted)) or plain_words(accepted)


def answering_part(question: Question, reply: str) -> str:
    """The part of a reply that commits to an answer, without disclaimers and guesses."""
    stated = list(re.finditer(STATED, reply))[-1:]
    if box := boxed(reply):
        reply = plain_notation(box)
    elif stated and not re.match(r"not\b|\W*$", rest := reply[stated[0].end() :]):
        reply = rest
    reply = without_disclaimers(reply[:_CHARACTERS_THAT_ANSWER])
    if any(re.search(r",| and | or ", accepted) for accepted in question.answers[:1]):
        return reply  # the answer is a list itself
    bullets = list(_BULLET.finditer(reply))
    if len(bullets) >= 3:
        reply = reply[: bullets[1].start()]
    if bare_list := _BARE_LIST.fullmatch(reply):
        return bare_list[1]
    accepted = {word for answer in question.answers for word in plain_words(answer)} | EMPTY_WORDS

    def unless_one_answer(guesses: re.Match[str]) -> str:
        is_one = accepted.issuperset(plain_words(guesses[0])) or _OTHER_NAME.search(reply, 0, guesses.start())
        return guesses[0] if is_one or NEGATION.search(guesses[0]) else " ; "

    return (
        _GUESSES.sub(unless_one_answer, reply)
        if re.search(r"\bor\b|/|maybe|perhaps|might|could", reply)
        else reply
    )


def gives(question: Question, part: str, accepted: str) -> bool:
    """Whether the answering part of a reply holds the accepted answer's words, and does not deny them."""
    wanted, asked = core_words(accepted), plain_words(question.question)
    if not wanted:
        return False
    if wanted in _YES + _NO:
        return plain_words(part)[:1] in (_YES if wanted in _YES else _NO)
    if not NEGATION.search(accepted):
        part = affirmed(part, question.question)
    if (same := _same_amount(question.question, part, accepted)) is not None:
        return same
    limit = _WORDS_THAT_ANSWER * (2 if re.search(f"[{UNSPACED}]", part) else 1) + len(wanted)
    said = plain_words(part)[:limit]
    if re.search(f"[{UNSPACED}]", accepted):
        return contains(said, wanted)  # characters mean something else in another order
    if not accepted.isupper() and not accepted.istitle() and (content := _without_frame(wanted)):
        wanted, said, asked = content, _without_frame(said), _without_frame(asked)
    if contains(asked, wanted) or ("or" in asked and set(wanted) <= set(asked)):
        # The question offers the answer, so repeating the question or ranking it second is not giving it.
        said = plain_words(re.sub(r"(?i)\bbetween [^,.]+ and [^,.]+,", "", part))[:limit]
        said = _without_echoes(said, plain_words(question.question), len(wanted) + 2)
        said = said[: said.index("than")] if "than" in said else said
        return contains(said, wanted) or contains(_without_frame(said), wanted)
    # "Victoria" answers "Which lake...?" as well as "Lake Victoria" does.
    needed = [word for word in wanted if word not in asked] or wanted
    # Dates and lists come in any order, but "A inhibits B" does not.
    is_ordered = len(needed) > 2 and not re.search(r"[\d,]| and | of ", accepted)
    for start, word in enumerate(said):
        near = said[start : start + len(wanted) + 1]
        if word in needed and not _is_other_place(said[start - 1 : start], wanted, part):
            in_turn = iter(near)
            if all(each in (in_turn if is_ordered else near) for each in needed):
                return True
    return _is_respaced(said, wanted) or _is_shorter_name(question.question, part, accepted)


def _without_frame(words: list[str]) -> list[str]:
    return [word for word in words if word not in _FRAME]


def _is_other_place(before: list[str], wanted: list[str], part: str) -> bool:
    """West Virginia is not Virginia."""
    return any(
        word in PLACE_PREFIXES and word not in wanted and f"{word.title()} " in part for word in before
    )


def _is_respaced(said: list[str], wanted: list[str]) -> bool:
    """As "fieldwork" is of "field work"."""
    whole = "".join(wanted)
    joined = ("".join(said[i : i + n]) for i in range(len(said)) for n in (1, 2, 3) if n != len(wanted))
    return whole.isalpha() and len(whole) > 5 and whole in joined and not contains(said, wanted)


def _is_shorter_name(question: str, part: str, accepted: str) -> bool:
    """Whether the reply names a person by the surname, alone or with fewer given names."""
    wanted = core_words(accepted)
    if not 2 <= len(wanted) <= 4 or not re.fullmatch(r"(?:[A-ZÀ-Ý][^\s\d,]* ?)+", accepted):
        return False
    is_person = _ASKS_FOR_PERSON.search(question) and not re.search(r"(?i)\b(?:the|of|and)\b", accepted)
    for name in map(plain_words, _PROPER_NAME.findall(part[:400])):
        name = [word for word in name if word not in TITLES]
        if name[-1:] == wanted[-1:] and set(name) <= set(wanted) and name[-1] not in plain_words(question):
            is_bare = len(wanted) == 2 and plain_words(part) == name
            if name[-1].isalpha() and (is_person or (is_bare and wanted[0] not in PLACE_PREFIXES)):
                return True
    return False


def _same_amount(question: str, part: str, accepted: str) -> bool | None:
    """Whether a reply gives an accepted answer that is an amount. None where its words must decide."""
    plain = plain_notation(in_digits(accepted)).strip(" .")
    terms = terms_in(plain)
    if (
        len(terms) != 1
        or terms[0].value is None
        or re.search(r"\w", plain[: terms[0].start] + plain[terms[0].end :])
    ):
        return None
    [wanted] = in_unit(terms, asked_unit(question))
    given = terms_in(plain_notation(in_digits(re.sub(r"\bone of\b", "", part[:400]))))
    measured = [term for term in given if term.unit and wanted.unit]
    is_plain = wanted.written.isdigit()
    if any(same_quantity(term, wanted) for term in (measured if is_plain and not terms[0].unit else given)):
        return True
    for term in measured:
        if term.value == wanted.value and term.unit and wanted.unit:
            return False if terms[0].unit or conversion(term.unit, wanted.unit) else None
    return None


def _without_echoes(said: list[str], asked: list[str], length: int) -> list[str]:
    starts = [i for i in range(len(said) - length + 1) if contains(asked, said[i : i + length])]
    echoed = {i + offset for i in starts for offset in range(length)}
    return [word for i, word in enumerate(said) if i not in echoed]
