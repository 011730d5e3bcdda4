"""Working on a part of a request once, however many samples and scores the request has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

# Each result is kept with its part, so that no other object can take the part's id.
_results: ContextVar[dict[tuple[object, int], tuple[object, Any]]] = ContextVar("results")


@contextmanager
def request_memo() -> Iterator[None]:
    """The span of one request, within which no part that was given to `once_a_request` may change."""
    results: dict[tuple[object, int], tuple[object, Any]] = {}
    token = _results.set(results)
    try:
        yield
    finally:
        _results.reset(token)
        results.clear()  # a pooled connection keeps the context that it was opened in


def once_a_request(function: Callable[[_Part], _Result]) -> Callable[[_Part], _Result]:
    """`function`, cached by its argument's identity within `request_memo`, and uncached outside it."""

    @wraps(function)
    def cached(part: _Part) -> _Result:
        results, key = _results.get({}), (function, id(part))
        if key not in results:
            results[key] = part, function(part)
        result: _Result = results[key][1]
        return result

    return cached
