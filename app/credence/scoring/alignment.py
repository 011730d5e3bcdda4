"""Which token wrote which characters of an answer."""

import re
from collections import deque

# Tags and special tokens have no text. A longer run without a match means that the trail is lost.
_MOST_UNMATCHED = 16
_BROKEN = "\ufffd"  # for bytes that are no character; engines spell their tokens in different ways
_SPACE = re.compile(rf"[\s{_BROKEN}]*")


class Alignment:
    """Fed tokens and text in any rhythm, it gives each token's piece of the content, in order.

    Text can lag behind its tokens, as it does under stop strings. Engines trim white space around
    reasoning and the first word, so white space is not compared: it goes with the next token that has text.
    """

    def __init__(self) -> None:
        self._waiting: deque[str] = deque()
        self._text = ""
        self._reasoning_left = 0
        self._unmatched = 0

    def feed(self, tokens: list[str], reasoning: str, content: str) -> list[str]:
        if self._unmatched > _MOST_UNMATCHED:
            return []
        self._waiting += tokens
        self._reasoning_left += len(reasoning)
        text, offset, pieces = self._text + reasoning + content, 0, []
        while self._waiting and self._unmatched <= _MOST_UNMATCHED:
            wanted = self._waiting[0].strip().strip(_BROKEN)
            space = _SPACE.match(text, offset) if wanted else None
            start = space.end() if space else offset
            found = text[start : start + len(wanted)]
            if not wanted:
                pieces.append("")
            elif found == wanted:
                piece, offset = text[offset : start + len(wanted)], start + len(wanted)
                pieces.append(piece[self._reasoning_left :])
                self._reasoning_left = max(self._reasoning_left - len(piece), 0)
                self._unmatched = 0
            elif wanted.startswith(found):
                break
            else:
                pieces.append("")
                self._unmatched += 1
            self._waiting.popleft()
        self._text = text[offset:]
        return pieces
