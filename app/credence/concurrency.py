"""Running coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


async def gather_or_cancel(calls: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """Like `asyncio.gather`, but the first failure cancels the rest. A task group would wrap the error."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def map_bounded(
    work: Callable[[_Item], Awaitable[_Result]], items: Sequence[_Item], count: int
) -> list[_Result]:
    results: dict[int, _Result] = {}
    pending = enumerate(items)

    async def worker() -> None:
        for index, item in pending:
            results[index] = await work(item)

    await gather_or_cancel(worker() for _ in range(min(count, len(items))))
    return [results[index] for index in range(len(items))]
