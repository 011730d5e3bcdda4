"""The forms that the `prompt` of a plain completion takes."""

from typing import Any

Prompt = str | list[int]


def prompts_in(given: Any) -> list[Prompt]:
    """One text, one list of token ids, or a list of either, as a list."""
    is_several = isinstance(given, list) and not (given and isinstance(given[0], int))
    return list(given) if is_several else [given]


def is_prompt(value: object) -> bool:
    are_ids = isinstance(value, list) and all(type(token) is int and token >= 0 for token in value)
    return bool(value) and (are_ids or isinstance(value, str))
