"""Running coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

_Result = TypeVar("_Result")


async def together(calls: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """Like `asyncio.gather`, but the first failure cancels the rest. A task group would wrap the error."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
