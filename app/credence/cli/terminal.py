"""An answer and its scores, as a terminal shows them."""

import re

from rich.text import Text

from credence.engines.base import Json

# A model's text must not be able to steer the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class AnswerView:
    """Fed the chunks of a stream."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._text = ""
        self._segments: list[Json] = []
        self._confidence: Json | None = None
        self._clusters: list[Json] = []

    def feed(self, chunk: Json) -> None:
        self._clusters = chunk.get("tts", {}).get("clusters", self._clusters)
        for choice in chunk["choices"]:
            self._text += choice["delta"].get("content") or choice["delta"].get("refusal") or ""
            if choice["finish_reason"]:
                self._confidence, self._segments = choice["confidence"], choice["confidence"]["segments"]
            elif "confidence" in choice:
                self._segments = self._segments + choice["confidence"]["segments"]

    def __rich__(self) -> Text:
        shown, end = Text(), 0
        is_whole = self._confidence and len(self._segments) == 1
        for segment in self._segments:
            text, end = _plain(self._text[segment["start"] : segment["end"]]), segment["end"]
            shown.append(text.rstrip(), self._style(segment))
            shown.append("" if is_whole else f" [{self._number(segment)}]", f"bold {self._style(segment)}")
            shown.append(text[len(text.rstrip()) :])
        shown.append(_plain(self._text[end:]))
        if confidence := self._confidence:
            remark = "" if confidence["calibrated"] else f" (not calibrated) {_plain(confidence['detail'])}"
            shown.append(
                f"\n\nConfidence: {self._number(confidence)}{remark}", f"bold {self._style(confidence)}"
            )
        if self._clusters:
            shown.append("\n\nSamples  Weight  Answer")
        for cluster in self._clusters:
            answer = " ".join(_plain(cluster["answer"] or "(withheld)").split())
            shown.append(f"\n{cluster['count']:>7}  {cluster['weight']:>6.2f}  {answer[:100]}")
        return shown

    def _number(self, scored: Json) -> str:
        return "none" if scored["score"] is None else f"{scored['score']:.2f}"

    def _style(self, scored: Json) -> str:
        """Blue and orange stay apart for colour-blind readers, and the underline needs no colour."""
        if not scored["calibrated"]:
            return "dim"
        return "dodger_blue1" if scored["score"] >= self._threshold else "underline dark_orange"


def _plain(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("", text)
