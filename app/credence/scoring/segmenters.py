"""Where one segment of an answer ends and the next begins.

A segmenter is fed each token's text and logprob, and gives the offsets at which new segments begin. It
gives one only when that segment has some text, so none is blank, and what is left at the end is the last.
"""

import re
import unicodedata
from typing import Protocol

import regex

from credence.settings import Strategy

PERIOD_TOKENS = 30
# Surprising tokens come in runs, and one read serves a run.
FEWEST_ENTROPY_TOKENS = 10

# Only this much of a line's start and of a word's end is kept, so the work stays linear.
_KEPT = 80
_FENCE = re.compile(r"(?:(?:[-*+]|\d+[.)]) +)?(`{3,}|~{3,})([^`]*)")
_CLOSERS = "\"'’”»)]}*_」』）】》"
_STOPS = tuple(".!?…।؟۔")
_STOPS_WITHOUT_SPACE = tuple("。！？｡")
_LIST_MARKER = re.compile(r"[#>*_\s-]*(?:step )?(?:\d+(?:\.\d+)*|[ivx]+|[a-z])\.[*_\s]*", re.IGNORECASE)
_ABBREVIATION = re.compile(
    r"\W*(?:(?:[^\W\d_]\.){2,}|[A-Z]\.|(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Capt|Rev|Sen|Gov|Ph\.D|vs|cf|al|Inc|Ltd)\.)"
)
# These can end a sentence too, so they count only before a number.
_NUMBERING = re.compile(
    r"\W*(?:no|fig|eq|vol|ch|sec|pp?|ca|approx|jan|feb|aug|sept?|oct|nov|dec)\.", re.IGNORECASE
)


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
    """A blank line outside a code fence ends a segment, and belongs to it."""

    def __init__(self) -> None:
        self._offset = 0
        self._line = ""  # without its indentation
        self._line_offset = 0
        self._word = ""  # the last run of characters that are not white space
        self._spaced = False  # whether white space has followed it
        self._line_breaks = 0  # since that word
        self._fence = ""

    def feed(self, text: str, logprob: float = 0.0) -> list[int]:
        starts = []
        for character in text:
            if character == "\n":
                self._end_line()
            elif character.isspace():
                self._spaced = True
            else:
                if self._word and not self._fence and self._begins_segment(character):
                    starts.append(self._line_offset if self._line_breaks else self._offset)
                self._note(character)
            if len(self._line) < _KEPT and (self._line or not character.isspace()):
                self._line += character
            self._offset += 1
        return starts

    def _begins_segment(self, character: str) -> bool:
        return self._line_breaks >= 2

    def _note(self, character: str) -> None:
        self._word = character if self._spaced else self._word[-_KEPT:] + character
        self._spaced, self._line_breaks = False, 0

    def _end_line(self) -> None:
        if fence := _FENCE.fullmatch(self._line):
            if not self._fence:
                self._fence = fence[1]
            elif fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
        self._line, self._line_offset = "", self._offset + 1
        self._spaced = True
        self._line_breaks += 1


class Sentences(Paragraphs):
    """A sentence's end or a line's end, outside a code fence, ends a segment."""

    def _begins_segment(self, character: str) -> bool:
        if self._line_breaks:
            return True
        word = self._word.rstrip(_CLOSERS)
        if _is_emoji(character):
            return False
        if word.endswith(_STOPS_WITHOUT_SPACE):
            return character not in (*_CLOSERS, *_STOPS, *_STOPS_WITHOUT_SPACE)
        return (
            self._spaced
            and word.endswith(_STOPS)
            and not (character.islower() or character in _STOPS)
            and not _LIST_MARKER.fullmatch(self._line)
            and not _ABBREVIATION.fullmatch(word)
            and not (character.isdigit() and _NUMBERING.fullmatch(word))
        )

    def _note(self, character: str) -> None:
        # An emoji after a full stop stays with its sentence, and leaves that stop in force.
        if self._line_breaks or not self._word or not _is_emoji(character):
            super()._note(character)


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


def _is_emoji(character: str) -> bool:
    """Or a modifier, joiner or variation selector within one."""
    return character > "\u2000" and (
        unicodedata.category(character) in ("So", "Sk") or character in "\u200d\ufe0f"
    )


def _is_between_graphemes(before: str, after: str) -> bool:
    return any(cluster.end() == len(before) for cluster in regex.finditer(r"\X", before + after))
