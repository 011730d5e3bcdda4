"""The places in a growing answer at which it is scored."""

from bisect import bisect_left

from credence.scoring.alignment import Alignment
from credence.scoring.generation import Generation, Position, Transcript
from credence.scoring.segmenters import new_segmenter
from credence.settings import Strategy

# Past this many segments, each must be this share of the tokens before it. Each read sends its whole
# prefix, so only spacing that grows in proportion keeps the work linear in the answer's length.
UNTHINNED_SEGMENTS = 64
_LEAST_GROWTH = 1 / 8


class PositionFinder:
    """Gives the end of every segment but the last. The result does not depend on where chunks break."""

    def __init__(self, strategy: Strategy, surprisal_threshold: float, is_thinned: bool = True) -> None:
        self._growth = _LEAST_GROWTH * is_thinned
        self._deltas_fed = 0
        self._alignment = Alignment()
        self._segmenter = new_segmenter(strategy, surprisal_threshold)
        self._tokens_fed = 0
        self._tokens_aligned = 0
        self._offset = 0
        self._words: list[tuple[int, int]] = []  # for each token with text: where that starts, and its index
        self._found = 0
        self._last_tokens = 0
        self._waiting: list[Position] = []

    @property
    def first_token(self) -> int:
        """The index of the first token of the content, which thoughts may come before."""
        return self._words[0][1] if self._words else 0

    def follow(self, transcript: Transcript) -> list[Position]:
        """The positions that are new since the last call."""
        new, self._deltas_fed = slice(self._deltas_fed, None), len(transcript.texts)
        reasoning, content = "".join(transcript.reasonings[new]), "".join(transcript.texts[new])
        self._waiting += self.feed(transcript.tokens, transcript.logprobs, reasoning, content)
        if self._waiting and transcript.rows and not transcript.finish_reason:
            # The tapped state after a position comes with the token that follows it.
            ready = [position for position in self._waiting if position.tokens < len(transcript.token_ids)]
            del self._waiting[: len(ready)]
            return ready
        ready, self._waiting = self._waiting, []
        return ready

    def feed(self, tokens: list[str], logprobs: list[float], reasoning: str, content: str) -> list[Position]:
        """Takes all the tokens and logprobs so far, and the text that is new."""
        pieces = self._alignment.feed(tokens[self._tokens_fed :], reasoning, content)
        self._tokens_fed = len(tokens)
        positions = []
        for piece in pieces:
            if text := piece.lstrip():
                self._words.append((self._offset + len(piece) - len(text), self._tokens_aligned))
            for end in self._segmenter.feed(piece, logprobs[self._tokens_aligned]):
                # A token that straddles the break is read with the segment that it completes.
                after = bisect_left(self._words, (end, 0))
                count = self._tokens_aligned + 1
                if after < len(self._words):  # after an abbreviation, the break is known a word late
                    count = self._words[after][1]
                growth = self._growth if self._found >= UNTHINNED_SEGMENTS else 0
                if count > self._last_tokens * (1 + growth):
                    positions.append(Position(count, end))
                    self._found, self._last_tokens = self._found + 1, count
            self._tokens_aligned += 1
            self._offset += len(piece)
        return positions


def positions_in(answer: Generation, strategy: Strategy, surprisal_threshold: float = 0.0) -> list[Position]:
    finder = PositionFinder(strategy, surprisal_threshold)
    return finder.feed(answer.tokens, answer.logprobs, answer.reasoning, answer.text)
