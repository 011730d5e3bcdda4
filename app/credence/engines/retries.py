"""The one loop that sends a request again after an engine has failed it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from credence.errors import EngineError, Unreachable

MAX_SENDS = 3

_Result = TypeVar("_Result")


@dataclass
class _Sends:
    """How often a request had gone out before an attempt, and how often by its end."""

    before: int
    after: int


_enclosing: ContextVar[_Sends] = ContextVar("sends")


async def with_retries(
    attempt: Callable[[], Awaitable[_Result]], may_retry: Callable[[EngineError], bool]
) -> _Result:
    """What `attempt` gives. Nested loops share one count, so nothing goes out over `MAX_SENDS` times."""
    outer = _enclosing.get(_Sends(0, 0))
    sent = outer.before
    while True:
        own = _Sends(sent, sent + 1)
        outer.after = max(outer.after, own.after)
        token = _enclosing.set(own)
        try:
            return await attempt()
        except EngineError as error:
            sent = own.after - isinstance(error, Unreachable)  # which never went out
            if sent >= MAX_SENDS or not may_retry(error):
                raise
        finally:
            _enclosing.reset(token)
