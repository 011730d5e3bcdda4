"""Running coroutines side by side."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from credence.memo import once_a_request

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_TURN_SECONDS = 0.02


@once_a_request
def _turn_start(_: None) -> list[float]:
    """When the request began its work in this turn of the event loop. It is empty until then."""
    return []


async def give_way() -> None:
    """Wait for the event loop's next turn, where a request's many tasks have had their share of this one."""
    start = _turn_start(None)
    while start and time.thread_time() > start[0] + _TURN_SECONDS:  # noqa: ASYNC110
        await asyncio.sleep(0)
    if not start:
        start.append(time.thread_time())
        asyncio.get_running_loop().call_soon(start.clear)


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
