"""What one cell holds: text, a packed list or object, or a value at the end of a path."""

import ast
import json
import re
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any

# `datasets` and pandas write a list as NumPy prints it: with no commas, or as array([...], dtype=...).
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)|array(?=\()|,\s*dtype=[^)]*"""
    r"""|((?<=['"\d.}\])])\s+(?=['"{\[]|-?\d|array))"""
)


@lru_cache(maxsize=4096, typed=True)
def plain_name(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


_GRADES = dict.fromkeys("true yes y 1 1.0 right correct pass supported".split(), True) | dict.fromkeys(
    "false no n 0 0.0 wrong incorrect fail unsupported".split(), False
)


def unpacked(value: Any) -> Any:
    """The list or object that a text holds as JSON, or as Python prints it. Any other value as it is."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        for parse in (json.loads, _from_python):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return found if isinstance(found := parse(value), list | dict) else value
    return value


def _from_python(text: str) -> Any:
    value = ast.literal_eval(_NUMPY.sub(lambda found: found[1] or ("," if found[2] else ""), text))
    return json.loads(json.dumps(value))  # refuses what JSON cannot hold, such as the set {1, 2}


def text_of(value: Any) -> str:
    if isinstance(value, float) and value == value:
        return f"{value:.15g}"
    if not isinstance(value, str | int):
        raise ValueError(f"`{value}` is neither text nor a number. A spreadsheet may have converted it.")
    return str(value).strip()


def steps_of(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path) or [path]


def at_path(value: Any, steps: list[str]) -> Any:
    """The value at a path, or LookupError. A name that follows a list is looked up in each of its items."""
    if not steps:
        return value
    match unpacked(value):
        case list(items) if re.fullmatch(r"-?\d+", steps[0]):
            return at_path(items[int(steps[0])], steps[1:])
        case list(items):
            return [at_path(item, steps) for item in items]
        case dict(fields):
            return at_path(
                {plain_name(name): fields[name] for name in fields}[plain_name(steps[0])], steps[1:]
            )
    raise LookupError(steps[0])


def grade_of(value: Any, column: str) -> bool:
    if (grade := str(value).strip().casefold()) not in _GRADES:
        raise ValueError(
            f"`{column}` must say right or wrong, as true/false, yes/no or 1/0, and says "
            f"`{value}`. If it holds accepted answers, give --column answers={column}."
        )
    return _GRADES[grade]
