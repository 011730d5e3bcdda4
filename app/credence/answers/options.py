"""The options that a question lists, and those that a reply picks."""

import re
import unicodedata
from collections.abc import Mapping

from credence.answers.extraction import SENTENCE_END, STATED, affirmed, boxed
from credence.answers.words import EMPTY_WORDS, contains, plain_words

_OPTION = re.compile(r"^[ \t]{0,8}[(\[]?([A-Za-z])[.):\]][ \t]+(\S.{0,400})", re.MULTILINE)
_MARKUP = re.compile(
    r"\\(?:boxed|text\w*|math\w+)\b|\\[()\[\]]|[*`$\"“”«»{}]|(?<!\w)['‘]|['’](?!\w)|</answer>|<(?=\w>)|"
    r"(?<=<\w)>|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is part of a label
)
_PICKS = (
    r"(?i:\b(?:go(?:ing)? with|choose|chose|pick|select|opt for|say|leav(?:es|ing)(?: us with| only)?|"
    r"(?:choice|pick|guess) is|it(?:['’]s| is| must be| has to be))[: ]+)"
)
_CONCLUDES = r"(?i:\b(?:is|be|so|thus|hence|therefore|think|get|\w+ly),?|[.;]|\bfinal:) +"
_IS_RIGHT = r"(?: (?:is|are|seems|would be) (?:the |my )?(?:\w+ly )?(?:correct|right|best|answer|most \w+))"


def options_in(question: str) -> dict[str, str]:
    """The last run of lines labelled A, B, C and so on."""
    for first in "Aa":
        if before := re.match(rf"(?sm).*^(?=[ \t]{{0,8}}[(\[]?{first}[.):\]][ \t])", question):
            options: dict[str, str] = {}
            for label, text in _OPTION.findall(question, before.end()):
                if ord(label) == ord(first) + len(options):
                    options[label] = text
            if len(options) > 1:
                return options
    return {}


def chosen_labels(options: Mapping[str, str], reply: str, question: str = "") -> frozenset[str]:
    """The labels of the options that a reply picks. None is picked where a label and its text disagree."""
    reader = _Reader(options)
    text = _unwrapped(reply)
    if exact := reader.spelled(text):
        return exact & reader.bare(text) or exact
    if (box := boxed(reply)) and (picked := reader.opening(_unwrapped(box)) or reader.named(box, "")):
        return picked
    if bare := reader.bare(text):
        return bare
    for lead in (STATED, _PICKS):
        for found in reversed(list(re.finditer(lead, text))[-8:]):
            rest = text[found.end() :].partition("\n")[0][:400]
            if (opening := reader.opening(rest)) is not None:
                return opening
            if lead == STATED and (picked := reader.named(re.split(r"\. |,? because", rest)[0], question)):
                return picked
    kept = affirmed(text, question)
    if closing := reader.closing(kept) or reader.listed(kept):
        return closing
    if reader.is_marked(kept):
        return reader.marked(kept)
    # Of several sentences that each name an option, the one in the question's words answers it.
    line, asked = text.partition("\n")[0][:1000], set(plain_words(question)) - EMPTY_WORDS
    closest = max(SENTENCE_END.split(line), key=lambda sentence: len(asked & set(plain_words(sentence))))
    is_restated = len(asked & set(plain_words(closest))) >= 2
    return reader.named(line, question) or reader.named(closest if is_restated else "", question)


def _unwrapped(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    return re.sub("[ \t]+", " ", _MARKUP.sub("", text)).replace("[", "(").replace("]", ")").strip()


class _Reader:
    """The ways in which a text can point at the options of one question."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._words = {label: plain_words(text) for label, text in options.items()}
        self._labels = {label.casefold(): label for label in options}
        label = "|".join(map(re.escape, sorted(options, key=len, reverse=True)))
        self._label = rf"(?<![\w'’])(?i:{label})(?![\w'’+#]|[.,-]\w)"
        one = rf"(?i:(?:options?|choices?|letter) )?\(?{self._label}\)?"
        # "A" and "I" can open a sentence, and "a" a phrase, so those are labels only before certain words.
        ending = (
            r"(?:(?<![AIai])|(?! \w)|(?= (?:because|since|as|is|are|and|or|which|here|then|would|seems)\b))"
        )
        self._group = (
            rf"(?i:both |either )?{one}{ending}(?:(?:,? (?:and|or|&) |, ?| ?/ ?){one}{ending}){{0,8}}"
        )
        self._marked = re.compile(
            rf"(?:^[ -]{{0,4}}(?=\(?\w{{1,3}}(?:[.):,]| -|$))|\b(?=[Oo]ption |[Cc]hoice )|(?=\([A-Z]\)))"
            rf"({self._group})(?=(.*))",
            re.MULTILINE,
        )

    def bare(self, text: str) -> frozenset[str]:
        """The labels of a text that is nothing else: "b", "A, C" or "AC"."""
        text = text.strip(" .!")
        if re.fullmatch(self._group, text):
            return self._labels_in(text)
        is_run = text.isupper() and list(text) == sorted(set(text)) and set(text) <= self._words.keys()
        return frozenset(text if is_run else ())

    def spelled(self, text: str) -> frozenset[str]:
        """The option whose text this is, unless it is a label."""
        if len(text) > 500 or (text.strip(" .") in self._words and not text.strip(" .").isdigit()):
            return frozenset()
        said = plain_words(text)
        found = [label for label, words in self._words.items() if words and words == said]
        return frozenset(found if len(found) == 1 else ())

    def opening(self, text: str) -> frozenset[str] | None:
        """The labels that a text begins with, or None if it begins with none."""
        if picked := self.bare(text) or self.spelled(text):
            return picked
        found = re.match(self._group, text)
        if not found or re.match(r" (?:is|are) (?:wrong|incorrect|not)\b", text[found.end() :]):
            return None
        return self._checked(found[0], text[found.end() :])

    def closing(self, text: str) -> frozenset[str]:
        """The labels that a text concludes with: "Metals conduct, so B."."""
        found = re.search(rf"{_CONCLUDES}({self._group})[.!]?$", text[-100:])
        labels = self._labels_in(found[1]) if found else frozenset()
        # A small letter can be a word or a variable, which a label of several letters cannot.
        is_letter = found and found[1].islower() and any(len(label) == 1 for label in labels)
        return frozenset() if is_letter else labels

    def listed(self, text: str) -> frozenset[str]:
        """The label of the one list item that holds nothing else. A copy of the list has several."""
        items = re.findall(rf"(?m)^ ?- ({self._label})\.? ?$", text)
        return self._labels_in(items[0]) if len(items) == 1 else frozenset()

    def is_marked(self, text: str) -> bool:
        return bool(self._marked.search(text) or self._called_right(text))

    def marked(self, text: str) -> frozenset[str]:
        """The labels that a text calls right, or else the only one that opens a line or follows "option"."""
        if right := self._called_right(text):
            return frozenset().union(*map(self._labels_in, right))
        found = self._marked.findall(text)[:64]
        first, rest = found[0]
        if all(self._labels_in(group) == self._labels_in(first) for group, _ in found):
            return self._checked(first, rest)
        # "B. copper" and then a paragraph on the others is a pick. A copy of the list is none.
        lines = {line[0] for line in re.findall(rf"(?m)^\(?({self._label})[.):]", text)}
        return self._checked(first, rest) if len(lines) == 1 and text.startswith(first) else frozenset()

    def named(self, text: str, question: str) -> frozenset[str]:
        """The one option whose words a text holds and does not deny."""
        said, kept = plain_words(text), plain_words(affirmed(text, question))
        named = {
            label: words
            for label, words in self._words.items()
            # An option may be a denial itself.
            if contains(said if {"not", "t", "never", "neither", "cannot"} & set(words) else kept, words)
        }
        # "water" is also named by a reply that says "salt water".
        widest = [label for label, words in named.items() if all(contains(words, w) for w in named.values())]
        return frozenset(widest if len(widest) == 1 else ())

    def _called_right(self, text: str) -> list[str]:
        return re.findall(rf"({self._group})(?:,[^,.\n]{{1,60}},| \([^()\n]{{1,60}}\))?{_IS_RIGHT}", text)

    def _checked(self, group: str, rest: str) -> frozenset[str]:
        labels = self._labels_in(group)
        if other := re.match(rf"[.:]? [^.,\n]{{1,40}}? (?:or|and) \(?({self._label})[.)]", rest):
            return labels | self._labels_in(other[1])
        said = plain_words(rest[:500])
        spelled = {label for label, words in self._words.items() if words and words == said}
        return labels if not spelled or spelled & labels else frozenset()

    def _labels_in(self, group: str) -> frozenset[str]:
        return frozenset(self._labels[label.casefold()] for label in re.findall(self._label, group))
