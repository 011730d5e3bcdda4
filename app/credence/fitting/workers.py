"""Running many engine calls, a few at a time, under a progress bar."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


async def together(calls: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """Like `asyncio.gather`, but the first failure cancels the rest."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def map_with_progress(
    work: Callable[[_Item], Awaitable[_Result]], items: Sequence[_Item], concurrency: int, label: str
) -> list[_Result]:
    results: dict[int, _Result] = {}
    pending = enumerate(items)
    with tqdm(total=len(items), desc=label, unit="question", smoothing=0.01, mininterval=1) as bar:

        async def worker() -> None:
            for index, item in pending:
                results[index] = await work(item)
                bar.update()

        await together(worker() for _ in range(concurrency))
    return [results[index] for index in range(len(items))]
