"""The leaves of a JSON value, by JSON Pointer."""

import json
from typing import Any

DECODER = json.JSONDecoder(strict=False)


def leaves_of(value: Any, pointer: str = "") -> dict[str, Any]:
    """By JSON Pointer (RFC 6901), in the order of the text. An empty list or object is a leaf."""
    if not value or not isinstance(value, dict | list):
        return {pointer: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        p: leaf
        for key, child in children
        for p, leaf in leaves_of(child, pointer_below(pointer, key)).items()
    }


def leaves_in(text: str) -> dict[str, Any]:
    """Empty for a text that is not JSON."""
    try:
        return leaves_of(DECODER.decode(text))
    except (ValueError, RecursionError):
        return {}


def pointer_below(pointer: str, key: object) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
