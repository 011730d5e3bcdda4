"""What a reply in words adds to its question, and which of that is the answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from credence.answers.extraction import NEGATION, SENTENCE_END, STATED, affirmed
from credence.answers.words import EMPTY_WORDS, PLACE_PREFIXES, TITLES, UNSPACED, plain_words

# The answer is near a reply's start or its end. This also bounds the work.
_CHARACTERS = 400
_LEADING_PHRASES = 2
_LIST_JOINTS = ("and", "or", ", and", ", or")
_VERB_OR_ADVERB = re.compile(r"...(?:ed|ly)$")
_LEAD_IN = re.compile(r"\W*step \d", re.IGNORECASE)
_TOKEN = re.compile(
    r"-?\d(?:[\d,.]*\d)?\w*|(?:[A-Z]\.)+|[^\W_]+(?:['’][^\W_]+)?(?:[+#♯♭]+|[-−](?!\w))?|[,;:()!?.\n]"
)
_SIGN = re.compile(r"\b(AB|[A-GO])[- ](negative|positive|sharp|flat)\b")
# Words with which replies pad an answer of any kind.
_PADDING = EMPTY_WORDS | frozenset(
    plain_words(
        "located situated found find written wrote made make used use referred refer considered often "
        "commonly usually typically generally primarily mainly actually indeed specifically officially "
        "originally type kind form term word famous famously popular well very you your we can could "
        "would will may might about into but however while because such then here great good hmm oh okay "
        "ah let think step according based took take place come came mean means stand stands being title "
        "titled given said s t m"
    )
)
_ASKS_FOR_NAME = re.compile(
    r"\b(?:who|whom|whose|where|name|capital|(?:which|what)\b(?: (?!do|did|is |was |"
    r"can )\S+){0,3} (?:country|city|town|state|county|island|river|ocean|sea|continent|planet|mountain|"
    r"film|movie|book|novel|song|album|play|musical|opera|series|show|band|group|team|club|company|people|"
    r"character|actor|actress|author|singer|president|king))\b",
    re.IGNORECASE,
)
_ASKS_FOR_YEAR = re.compile(r"\b(?:which|what) year\b", re.IGNORECASE)
_ASKS_FOR_ACCOUNT = re.compile(
    r"\b(?:why|how|explain|describe|summari[sz]e|compare|write|list|tell me about|happens?|effects?|should|"
    r"what (?:does|do|did|will|would)\b.*\bdo)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Phrase:
    """Neighbouring words that the question does not hold."""

    words: frozenset[str]
    is_name: bool
    joint: str  # what stands between it and the phrase before


@dataclass(frozen=True)
class Statement:
    """A reply in words."""

    sentence: str
    gist: str  # its new words as written
    words: frozenset[str]
    names: frozenset[str]
    focus: tuple[
        Phrase, ...
    ]  # what answers a question for a thing: "Riyadh, Saudi Arabia". An account has none
    leading: frozenset[str]  # the words of the first phrases, among which the answer is if `focus` missed it
    negated: bool

    @property
    def numbers(self) -> frozenset[str]:
        return frozenset(word for word in self.words if word[-1].isdigit())

    @property
    def focus_words(self) -> frozenset[str]:
        return _words_of(self.focus)

    @property
    def is_name(self) -> bool:
        return bool(self.focus) and self.focus[0].is_name

    @property
    def is_list(self) -> bool:
        return any(phrase.joint in _LIST_JOINTS for phrase in self.focus[1:])


class StatementReader:
    """Reads the replies to one question."""

    def __init__(self, question: str) -> None:
        self._question = question
        self._asked = frozenset(plain_words(question))
        self._stems = {word[:5] for word in self._asked if len(word) >= 5 and word.isalpha()}

    def read(self, reply: str) -> Statement:
        sentence = self._answering_part(reply.strip())
        if "or" in self._asked:
            sentence = sentence.partition(" than ")[0]
        text = _SIGN.sub(lambda found: plain_words(found[0])[0].upper(), sentence)
        # "It isn't Canberra; it's Sydney" says what "Sydney" does.
        kept = affirmed(text, self._question)
        is_corrected = kept != text and any(phrase.is_name for phrase in self._phrases(kept))
        text = kept if is_corrected else text
        phrases = self._phrases(text)
        words = _words_of(phrases)
        # Where the question offers the answer, its own words are all that a reply has.
        words = words or frozenset(plain_words(text)) - EMPTY_WORDS or frozenset(plain_words(text))
        things = [p for p in phrases if p.is_name or not all(map(_VERB_OR_ADVERB.search, p.words))] or phrases
        focus = self._focus(things)
        return Statement(
            sentence,
            " ".join(token for token in _TOKEN.findall(text) if words & set(plain_words(token))),
            words,
            _words_of(phrase for phrase in phrases if phrase.is_name),
            tuple(focus),
            _words_of([*focus, *things[:_LEADING_PHRASES]] if focus else []),
            bool(NEGATION.search(text)),
        )

    def is_new(self, text: str) -> bool:
        """Whether a text adds anything to the question."""
        return bool(set(plain_words(text)) - _PADDING - self._asked)

    def _answering_part(self, reply: str) -> str:
        """Replies that open alike may still answer differently, so a mere opening is never all of it."""
        if stated := re.findall(rf"{STATED}(\W{{0,3}}\w.*)", reply[-_CHARACTERS:]):
            return str(SENTENCE_END.split(stated[-1])[0])
        sentences = SENTENCE_END.split(reply[:_CHARACTERS])
        for count, sentence in enumerate(sentences, start=1):
            if not _LEAD_IN.match(sentence) and self._is_answer(sentence):
                return " ".join(sentences[:count])
        if len(reply) > _CHARACTERS:
            return f"{sentences[0]} {SENTENCE_END.split(reply[-_CHARACTERS:])[-1]}"
        return reply

    def _is_answer(self, sentence: str) -> bool:
        """Whether a sentence names something new, or completes the question's own words."""
        phrases = self._phrases(sentence)
        if any(phrase.is_name for phrase in phrases):
            return len(sentence.split()) > 1
        topic = self._asked - EMPTY_WORDS
        is_restated = 2 * len(topic & set(plain_words(sentence))) > len(topic) > 1
        return bool(phrases) and is_restated and not _ASKS_FOR_ACCOUNT.search(self._question)

    def _phrases(self, text: str) -> list[Phrase]:
        tokens = _TOKEN.findall(text)
        phrases: list[Phrase] = []
        between: list[str] = []
        for before, token, after in zip([".", *tokens], tokens, [*tokens[1:], "."], strict=False):
            is_name = self._is_name(before, token, after)
            # A letter or a numeral is read with the word before it: vitamin A, Henry VIII.
            plain = plain_words(f"x {token}")[1:] if is_name else plain_words(token.lower())
            is_inner_name = is_name and before not in ".!?:\n" and len(token) > 1
            words = frozenset(plain) - self._asked - (EMPTY_WORDS if is_inner_name else _PADDING) - TITLES
            if not is_name:
                words = frozenset(word for word in words if word[:5] not in self._stems)
            if not words:
                between.append(token)
                continue
            is_inside_name = is_name and all(t[0].isupper() or t in ("of", "the") for t in between)
            if phrases and phrases[-1].is_name == is_name and (not between or is_inside_name):
                phrases[-1] = Phrase(phrases[-1].words | words, is_name, phrases[-1].joint)
            else:
                phrases.append(Phrase(words, is_name, " ".join(between)))
            between = []
        return phrases

    def _is_name(self, before: str, token: str, after: str) -> bool:
        """Whether a token is a number or part of a name. A sentence's first capital says little."""
        if token[-1].isdigit() or token[0].isdigit():
            return True
        if before in ".!?:\n":
            return (
                token[0].isupper()
                and (token != "A" or after == ".")
                and not (after.islower() and self.is_new(after))
            )
        return token[0].isupper() and (token != "I" or before.istitle())

    def _focus(self, phrases: list[Phrase]) -> list[Phrase]:
        if _ASKS_FOR_YEAR.search(self._question):
            years = [w for p in phrases for w in sorted(p.words) if re.fullmatch(r"\d{4}", w)]
            if years:
                return [Phrase(frozenset(years[:1]), True, "")]
        if _ASKS_FOR_ACCOUNT.search(self._question) and not _ASKS_FOR_NAME.search(self._question):
            return []
        names = [i for i, p in enumerate(phrases) if p.is_name and not all(map(str.isdigit, p.words))]
        start = names[0] if names and _ASKS_FOR_NAME.search(self._question) else 0
        focus = phrases[start : start + 1]
        for phrase in phrases[start + 1 :]:
            if phrase.joint not in (",", *_LIST_JOINTS) or phrase.is_name != focus[0].is_name:
                break
            focus.append(phrase)
        return focus


def _words_of(phrases: Iterable[Phrase]) -> frozenset[str]:
    return frozenset[str]().union(*(phrase.words for phrase in phrases))


def _nested(a: frozenset[str], b: frozenset[str]) -> bool:
    """Whether one set of words only adds to the other."""
    return a <= b or b <= a


def same_words(a: Statement, b: Statement) -> bool | None:
    """Whether two statements give one answer, or None where their words do not settle it."""
    if not a.words or not b.words or a.negated != b.negated:
        return False
    if a.words == b.words:
        # "A inhibits B" has the words of "B inhibits A".
        return bool(a.focus) or plain_words(a.gist) == plain_words(b.gist) or None
    first, second = a.focus_words, b.focus_words
    if a.is_name and b.is_name:
        if not _nested(first, second):
            return None if first <= b.words or second <= a.words else False
        if a.is_list or b.is_list:
            return len(a.focus) == len(b.focus) or (a.focus[0].words == b.focus[0].words and None)
        return any(_same_name(one.words, other.words) for one in a.focus for other in b.focus)
    # Models put "12" next to "21", and one Adams next to another.
    if not _nested(a.numbers, b.numbers) or (not a.focus and not _nested(a.names, b.names)):
        return False
    for one, other in ((a, b), (b, a)):
        if one.focus and other.is_list and one.words <= other.focus_words - other.focus[0].words:
            return False  # a later item of a list
        if one.focus and (one.focus_words if one.is_name else one.words) <= other.words:
            return True
    # The models know English.
    return False if re.search(f"[{UNSPACED}\u0370-\u06ff]{{2}}", a.gist + b.gist) else None


def _same_name(a: frozenset[str], b: frozenset[str]) -> bool:
    return _nested(a, b) and not (a ^ b) & PLACE_PREFIXES
