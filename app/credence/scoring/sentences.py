"""The sentences of an answer that make a claim, and the tokens that wrote each."""

from dataclasses import dataclass

from credence.answers.assertions import makes_claim
from credence.scoring.generation import Generation, Position, Transcript
from credence.scoring.positions import PositionFinder


@dataclass(frozen=True)
class Sentence(Position):
    """Its offsets leave out the white space around it."""

    first_token: int
    start: int
    text: str
    index: int  # among the sentences that make a claim


class SentenceFinder:
    """Fed a growing answer, and then closed. The result does not depend on where chunks break."""

    def __init__(self) -> None:
        self._finder = PositionFinder("sentence", 0, is_thinned=False)
        self._last = Position(0, 0)
        self._unread: list[str] = []  # the text after `_last`
        self._deltas = 0
        self._count = 0

    def follow(self, transcript: Transcript) -> list[Sentence]:
        """Those that have ended since the last call."""
        self._unread += transcript.texts[self._deltas :]
        self._deltas = len(transcript.texts)
        return self._up_to(self._finder.follow(transcript))

    def read(self, answer: Generation) -> list[Sentence]:
        """In place of `follow`, for an answer that is all there."""
        self._unread = [answer.text]
        return self._up_to(self._finder.feed(answer.tokens, answer.logprobs, answer.reasoning, answer.text))

    def close(self, answer: Generation) -> list[Sentence]:
        """The last sentence."""
        return self._up_to([Position(len(answer.token_ids), len(answer.text))], is_end=True)

    def _up_to(self, positions: list[Position], is_end: bool = False) -> list[Sentence]:
        if not positions:
            return []
        unread, origin, found = "".join(self._unread), self._last.end, []
        for position in positions:
            piece = unread[self._last.end - origin : position.end - origin]
            text, first = piece.strip(), max(self._last.tokens, self._finder.first_token)
            start = self._last.end + len(piece) - len(piece.lstrip())
            if first < position.tokens and makes_claim(text, is_end and not self._last.end):
                found.append(Sentence(position.tokens, start + len(text), first, start, text, self._count))
                self._count += 1
            self._last = position
        self._unread = [unread[self._last.end - origin :]]
        return found


def sentences_in(answer: Generation, without_cut: bool = False) -> list[Sentence]:
    """`without_cut` leaves out a last sentence that a token limit ended."""
    finder = SentenceFinder()
    return finder.read(answer) + ([] if without_cut and answer.truncated else finder.close(answer))
