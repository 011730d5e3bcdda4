"""The `tap` field of one HTTP reply: fed with parcels, and drained into chunks."""

import base64
import json
import math
from collections.abc import Iterable
from typing import Any

from credence_tap.messages import Parcel

Piece = dict[str, Any]

_EVENT_START = "data: {"
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Choice:
    """One choice's rows that are not yet sent."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._sent = 0
        self._prompt_rows = b""
        self._rows: list[bytes] = []
        self._logprobs: list[float] = []
        self._tokens: list[str] = []
        self._failed = False
        self._error: str | None = None

    def feed(self, parcel: Parcel, tokens: Iterable[str]) -> None:
        if not self._failed:
            self._prompt_rows += parcel.prompt_rows
            self._rows.append(parcel.rows)
            self._logprobs += parcel.logprobs
            self._tokens += tokens

    def fail(self, error: str) -> None:
        """Ends this choice's rows with one error, since later rows would follow a gap."""
        if not self._failed:
            self._failed, self._error = True, error

    def drain(self) -> list[Piece]:
        pieces: list[Piece] = []
        if self._prompt_rows:
            pieces.append({"index": self._index, "prompt": True, "rows": _base64(self._prompt_rows)})
            self._prompt_rows = b""
        if self._rows:
            pieces.append(
                {
                    "index": self._index,
                    "start": self._sent,
                    "rows": _base64(b"".join(self._rows)),
                    "logprobs": [value if math.isfinite(value) else None for value in self._logprobs],
                    "tokens": self._tokens,
                }
            )
            self._sent += len(self._tokens)
            self._rows, self._logprobs, self._tokens = [], [], []
        if self._error is not None:
            pieces.append({"index": self._index, "error": self._error})
            self._error = None
        return pieces


class Reply:
    """A tapped HTTP request: what it asked for, and its choices."""

    def __init__(self, source: str, prompt_from: int | None) -> None:
        self.source, self.prompt_from = source, prompt_from
        self.choices: list[Choice] = []

    def add_choices(self, count: int) -> list[Choice]:
        """The choices of the request's next prompt, numbered on from those of the last."""
        added = [Choice(len(self.choices) + i) for i in range(count)]
        self.choices += added
        return added

    def drain(self) -> list[Piece]:
        return [piece for choice in self.choices for piece in choice.drain()]

    def splice(self, event: str) -> str:
        """A server-sent event with the pieces so far added to its JSON object, which is not parsed."""
        if not event.startswith(_EVENT_START) or event.startswith('"error"', len(_EVENT_START)):
            return event
        if not (pieces := self.drain()):
            return event
        return f'{_EVENT_START}"tap":{_encode(pieces)},{event[len(_EVENT_START) :]}'


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")
