"""The wrong parts of a long reply, from a cell of marked spans or of graded sentences."""

from typing import Any

from credence.data.files.cells import grade_of, plain_name, unpacked
from credence.engines.base import Json

_GRADE_KEYS = ("right", "correct", "faithful", "supported", "label")
_NOTHING = ("", "-", "none", "null")


def marked_spans(cell: Any, reply: str, column: str) -> list[tuple[int, int]]:
    """Each span is an object with `start` and `end`, a pair of those, or the wrong text itself."""
    items = unpacked(cell)
    if items is None or (isinstance(items, str) and items.strip().casefold() in _NOTHING):
        return []
    is_one = not isinstance(items, list) or [type(item) for item in items] == [int, int]
    return [_located(item, reply, column) for item in ([items] if is_one else items)]


def are_graded_sentences(cell: Any) -> bool:
    items = unpacked(cell)
    return isinstance(items, list) and bool(items) and all(isinstance(item, dict) for item in items)


def wrong_sentences(cell: Any, reply: str, column: str) -> list[tuple[int, int]]:
    """Each sentence is an object with a grade, and with its `text` or its `start` and `end`."""
    wrong, after = [], 0
    for item in unpacked(cell):
        fields = _by_plain_name(item)
        if (key := next((key for key in _GRADE_KEYS if key in fields), None)) is None:
            raise ValueError(f"a sentence in `{column}` has no grade. Give each a field `right`.")
        start, after = _located(item, reply, column, after)
        wrong += [(start, after)] * (not grade_of(fields[key], f"{column}.{key}"))
    return wrong


def _located(item: Any, reply: str, column: str, after: int | None = None) -> tuple[int, int]:
    """`after` is where to look from, for texts that come in order."""
    match _by_plain_name(item) if isinstance(item, dict) else item:
        case {"start": int(start), "end": int(end), **rest}:
            text = rest.get("text")
        case [int(start), int(end)]:
            text = None
        case {"text": str(text)} | {"sentence": str(text)} | str(text) if text.strip():
            start = reply.find(text := text.strip(), after)
            if start < 0 or (after is None and reply.find(text, start + 1) >= 0):
                cause = "is not in the reply" if start < 0 else "is in the reply more than once"
                raise ValueError(f"`{text[:60]}` of `{column}` {cause}. Give its `start` and `end`.")
            end = start + len(text)
        case _:
            raise ValueError(f"each item of `{column}` needs whole numbers `start` and `end`, or a `text`.")
    if not 0 <= start < end <= len(reply) or (text and str(text).strip() != reply[start:end].strip()):
        raise ValueError(
            f"the offsets {start} to {end} in `{column}` do not fit the reply. They count its characters "
            "(Unicode code points) from 0, and `end` is the first that is left out."
        )
    return start, end


def _by_plain_name(item: Json) -> Json:
    return {plain_name(key): value for key, value in item.items()}
