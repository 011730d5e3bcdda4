"""Running many engine calls, a few at a time, under a progress bar."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from tqdm import tqdm

from credence.concurrency import map_bounded
from credence.errors import RequestError

logger = logging.getLogger(__name__)

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def skip_if_too_long(error: RequestError, source: str) -> None:
    """One long passage must not end a run of hours. Any other refusal would meet every question."""
    if error.code != "context_length_exceeded":
        raise error
    logger.warning("A question of %s is left out: %s", source, error)


async def map_with_progress(
    work: Callable[[_Item], Awaitable[_Result]], items: Sequence[_Item], concurrency: int, label: str
) -> list[_Result]:
    with tqdm(total=len(items), desc=label, smoothing=0.01, mininterval=1) as bar:

        async def counted(item: _Item) -> _Result:
            result = await work(item)
            bar.update()
            return result

        return await map_bounded(counted, items, concurrency)
