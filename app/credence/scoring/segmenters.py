"""Where one segment of an answer ends and the next begins.

A segmenter is fed each token's text and logprob, and gives the offsets at which new segments begin. It
gives one only when that segment has some text, so none is blank, and what is left at the end is the last.
After an abbreviation or an initial, an offset comes only when the next word is complete.
"""

import re
from typing import Protocol

import regex

from credence.scoring.sentence_ends import Opening, opening_test
from credence.settings import Strategy

PERIOD_TOKENS = 30
# Surprising tokens come in runs, and one read serves a run.
FEWEST_ENTROPY_TOKENS = 10

# Only this much of a line's start and of its end is kept, so the work stays linear.
_KEPT = 80
_FENCE = re.compile(r"(?:(?:[-*+]|\d+[.)]) +)?(`{3,}|~{3,})([^`]*)")
_FORMULA_START = regex.compile(
    r"(?r)(?<![^\s:])\$\$|(?<!\\)\\[\[(]|\\begin\{(?:equation|align|gather|multline|eqnarray|array|cases|\w?matrix)\w*\*?\}"
)
_FORMULA_ENDS = {"$$": "$$", "\\[": "\\]", "\\(": "\\)"}
# A formula that is never closed must not swallow the rest of the answer.
_LONGEST_FORMULA = 2000


class Segmenter(Protocol):
    def feed(self, text: str, logprob: float) -> list[int]: ...


def new_segmenter(strategy: Strategy, surprisal_threshold: float) -> Segmenter:
    match strategy:
        case "paragraph":
            return Paragraphs()
        case "sentence":
            return Sentences()
        case "periodic":
            return Tokens(PERIOD_TOKENS, -float("inf"))
        case "entropy":
            return Tokens(FEWEST_ENTROPY_TOKENS, surprisal_threshold)


class Paragraphs:
    """A blank line ends a segment, and belongs to it. A code fence or a formula is one piece."""

    def __init__(self) -> None:
        self._offset = 0
        self._line = ""  # without its indentation
        self._line_offset = 0
        self._tail = ""  # the end of the segment's last line, with single spaces
        self._line_breaks = 0  # since the last word
        self._has_text = False
        self._fence = ""
        self._formula_end = ""
        self._formula_offset = 0
        self._formula_is_inline = False

    def feed(self, text: str, logprob: float = 0.0) -> list[int]:
        starts: list[int] = []
        for character in text:
            self._take(character, starts)
        return starts

    def _take(self, character: str, starts: list[int]) -> None:
        if character == "\n":
            self._end_line()
        elif character.isspace():
            if self._tail and self._tail[-1] != " ":
                self._tail += " "
        else:
            if self._formula_end and self._offset > self._formula_offset + _LONGEST_FORMULA:
                self._formula_end = ""
            if self._has_text and not self._fence and not self._formula_end and self._begins(character):
                starts.append(self._line_offset if self._line_breaks else self._offset)
                self._tail = ""
            self._tail, self._line_breaks, self._has_text = self._tail[-_KEPT:] + character, 0, True
            if character in "$[]()}" and not self._fence:
                self._follow_formula()
        if len(self._line) < _KEPT and character != "\n" and (self._line or not character.isspace()):
            self._line += character
        self._offset += 1

    def _begins(self, character: str) -> bool:
        return self._line_breaks >= 2

    def _follow_formula(self) -> None:
        if self._formula_end:
            if self._tail.endswith(self._formula_end):
                self._formula_end = ""
        elif start := _FORMULA_START.match(self._tail):
            self._formula_end = _FORMULA_ENDS.get(start[0]) or start[0].replace("begin", "end")
            self._formula_offset = self._offset
            self._formula_is_inline = self._line != start[0][:-1]

    def _end_line(self) -> None:
        if fence := _FENCE.fullmatch(self._line):
            if not self._fence:
                self._fence, self._formula_end = fence[1], ""
            elif fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
        self._line, self._tail, self._line_offset = "", "", self._offset + 1
        self._line_breaks += 1
        if self._formula_is_inline and self._line_breaks >= 2:  # it may be a price range: "Cost: $$"
            self._formula_end = ""


class Sentences(Paragraphs):
    """A sentence's end or a line's end ends a segment. A code fence or a formula is one piece."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: Opening | None = None  # the test of a sentence that may have begun
        self._opening = ""  # its text so far

    def _take(self, character: str, starts: list[int]) -> None:
        if self._waiting:
            verdict = self._waiting(self._opening + character)
            if verdict:
                starts.append(self._offset - len(self._opening))
                self._tail = self._opening
            self._opening += character
            self._waiting = self._waiting if verdict is None else None
        super()._take(character, starts)

    def _begins(self, character: str) -> bool:
        if self._line_breaks:
            return True
        # Most characters follow a letter, or a letter and a space, and cost no more than this.
        if self._waiting or self._tail[-2:].rstrip()[-1:].isalpha():
            return False
        test = opening_test(self._tail, character)
        if not isinstance(test, bool):
            self._waiting, self._opening = test, character
        return test is True


class Tokens:
    """A segment ends after the first token, from the `fewest`th on, whose surprisal is above a threshold."""

    def __init__(self, fewest: int, surprisal_threshold: float) -> None:
        self._fewest = fewest
        self._threshold = surprisal_threshold
        self._offset = 0
        self._tail = ""
        self._count = 0
        self._due = False

    def feed(self, text: str, logprob: float) -> list[int]:
        starts = []
        if self._due and text.strip() and _is_between_graphemes(self._tail, text):
            starts.append(self._offset)
            self._count, self._due = 0, False
        self._offset += len(text)
        self._tail = self._tail[-_KEPT:] + text
        self._count += self._offset > 0  # reasoning comes before the content, and does not count
        self._due |= self._count >= self._fewest and -logprob > self._threshold
        return starts


def _is_between_graphemes(before: str, after: str) -> bool:
    return any(cluster.end() == len(before) for cluster in regex.finditer(r"\X", before + after))
