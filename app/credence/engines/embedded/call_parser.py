"""Finding tool calls in a model's text, in the Hermes format of Granite, Qwen3 and SmolLM3.

transformers' `ResponseParser` does not serve here. These models ship no response template for it, and it
raises on a malformed call, which must come back as content.
"""

import json
import uuid
from contextlib import suppress

from pydantic_core import from_json

from credence.engines.base import Json

OPENING, CLOSING = "<tool_call>", "</tool_call>"


def written_call(name: str, arguments: Json) -> str:
    """A call as the model would write it."""
    return f"{OPENING}\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n{CLOSING}"


class CallParser:
    """Fed text, it gives content and OpenAI's pieces of calls, the same however the text is split.

    A call is held until it is whole, since a piece that has been sent cannot become content again.
    """

    def __init__(self) -> None:
        self.count = 0
        self.body: str | None = None  # what follows the opening tag of an unfinished call
        self._searched = 0  # no closing tag that starts before this offset ends `body`
        self._held = ""  # outside a call, what may lead up to one; inside, the space and tag that did
        self._in_text = False  # white space is content only beside other content

    def feed(self, text: str) -> tuple[str, list[Json]]:
        content = ""
        pieces: list[Json] = []
        while text:
            if self.body is None:
                said, text = self._feed_outside(text)
                content += said
                continue
            self.body += text
            if (end := self._closing_tag(self.body)) is None:
                break
            text = self.body[end + len(CLOSING) :]
            said, call = self._close(self.body[:end], CLOSING)
            content, pieces = content + said, pieces + call
        return content, pieces

    def flush(self) -> tuple[str, list[Json]]:
        if self.body is not None:  # as in vLLM, whole JSON is a call even without its closing tag
            return self._close(self.body, "")
        held, self._held = self._held, ""
        return "" if self.count and held.isspace() else held, []

    def _feed_outside(self, text: str) -> tuple[str, str]:
        """The content that is now certain, and the text after an opening tag."""
        text = self._held + text
        before, tag, rest = text.partition(OPENING)
        if tag:
            self.body, self._searched = "", 0
        else:
            begun = next(size for size in reversed(range(len(OPENING))) if text.endswith(OPENING[:size]))
            before, tag = text[: len(text) - begun], OPENING[:begun]
        self._in_text |= bool(before.strip())
        content, self._held = (before, tag) if self._in_text else ("", before + tag)
        return content, rest

    def _closing_tag(self, body: str) -> int | None:
        """The offset of the first that is not inside a JSON string."""
        while (at := body.find(CLOSING, self._searched)) >= 0:
            if not _ends_in_string(body[:at]):
                return at
            self._searched = at + 1
        return None

    def _close(self, body: str, tag: str) -> tuple[str, list[Json]]:
        written, call = self._held + body + tag, _call_in(body)
        self.body, self._held, self._in_text = None, "", call is None
        if call is None:
            return written, []
        index, (name, arguments) = self.count, call
        self.count += 1
        head = {"index": index, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function"}
        return "", [head | {"function": {"name": name, "arguments": arguments}}]


def _ends_in_string(text: str) -> bool:
    try:
        from_json(text)
    except ValueError as error:
        return str(error).startswith("EOF while parsing a string")
    return False


def _call_in(body: str) -> tuple[str, str] | None:
    """The name, and the arguments as JSON."""
    with suppress(ValueError):
        match from_json(body):
            case {"name": str(name), "arguments": given} if name:
                # Some models write the arguments as OpenAI's API does, in a string.
                arguments = from_json(given) if isinstance(given, str) else given
                if isinstance(arguments, dict):
                    return name, json.dumps(arguments, ensure_ascii=False, allow_nan=False)
    return None
