"""The leaves of a JSON answer or of tool calls' arguments, and the tokens that wrote each."""

import re
from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

from credence.answers.json_leaves import DECODER, leaves_in, leaves_of, pointer_below
from credence.scoring.generation import Generation, Position

# Brackets at which a value is looked for. The text can wrap it in tags, or in a tool's name.
_MOST_ATTEMPTS = 64
_OPENING = re.compile(r"[\[{]")
_BETWEEN = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class JsonField(Position):
    """Its position is after the value's last token."""

    first_token: int
    pointer: str
    value: Any


def find_fields(answer: Generation) -> dict[str, JsonField | None]:
    """None for a leaf that the tokens do not spell as JSON. A tool call's pointers begin with its index."""
    documents = {f"/{index}": call.arguments for index, call in enumerate(answer.calls)} or {"": answer.text}
    written, ends = "".join(answer.tokens), list(accumulate(map(len, answer.tokens)))
    # Reasoning often drafts the answer. Parsers trim its white space, so the rest is counted.
    thought = islice(re.finditer(r"\S", written), len("".join(answer.reasoning.split())), None)
    offset = next((match.start() for match in thought), len(written))
    found: dict[str, JsonField | None] = {}
    for prefix, text in documents.items():
        values = leaves_in(text)
        spans = _spans_like(values, written, offset)
        for pointer, value in values.items():
            found[prefix + pointer] = None
            if spans:
                start, end = spans[pointer]
                tokens, first = bisect_left(ends, end) + 1, bisect_right(ends, start)
                found[prefix + pointer] = JsonField(tokens, len(answer.text), first, prefix + pointer, value)
                offset = max(offset, end)
    return found


def _spans_like(values: dict[str, Any], text: str, offset: int) -> dict[str, tuple[int, int]]:
    """Of the first JSON value with the same pointers. Tokens may spell a character in another way."""
    for opening in islice(_OPENING.finditer(text, offset), _MOST_ATTEMPTS if values else 0):
        with suppress(ValueError, RecursionError):
            if leaves_of(DECODER.raw_decode(text, opening.start())[0]).keys() == values.keys():
                spans: dict[str, tuple[int, int]] = {}
                _walk(text, opening.start(), "", spans)
                return spans
    return {}


def _walk(text: str, start: int, pointer: str, spans: dict[str, tuple[int, int]]) -> int:
    """Note the leaves of the valid JSON value at `start`, and give its end."""
    if text[start] not in "[{" or text[at := _skip(text, start + 1)] in "]}":
        spans[pointer] = start, DECODER.raw_decode(text, start)[1]
        return spans[pointer][1]
    index = 0
    while text[at] not in "]}":
        key, at = DECODER.raw_decode(text, at) if text[start] == "{" else (index, at)
        at = _skip(text, _walk(text, _skip(text, at), pointer_below(pointer, key), spans))
        index += 1
    return at + 1


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at
