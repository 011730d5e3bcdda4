"""Which projections are live: each API server's list, and the workers' store behind all the lists.

An API server always sends its whole list, so a call that was cancelled is mended by the next. A worker
keeps a projection while any list names it, so an upload to one API server serves the others too.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus
from typing import Generic, TypeVar

from credence_tap.errors import RequestError
from credence_tap.projection import Projection

CAPACITY = 32

T = TypeVar("T")

# Tells the workers this API server's list and perhaps an upload. Returns the listed names that all hold.
Keep = Callable[[list[str], Projection | None], Awaitable[Collection[str]]]


class Registry:
    """One API server's list. It evicts the least recently used projection that no request is using."""

    def __init__(self, keep: Keep, in_use: Callable[[], Collection[str]], capacity: int = CAPACITY) -> None:
        self._keep, self._in_use, self._capacity = keep, in_use, capacity
        self._names: dict[str, None] = {}  # Oldest first.
        self._lock = asyncio.Lock()

    async def add(self, projection: Projection) -> None:
        async with self._lock:
            if not self._touch(projection.name) and not await self._admit(projection.name, projection):
                raise RequestError("the workers could not load the projection.", HTTPStatus.CONFLICT)

    async def require(self, name: str) -> None:
        """Raises unless the workers hold `name`. The caller must already count as using it."""
        if self._touch(name):
            return
        async with self._lock:
            if not self._touch(name) and not await self._admit(name, None):
                message = "the projection is unknown; upload it to /v1/tap/projections."
                raise RequestError(message, HTTPStatus.CONFLICT)

    def _touch(self, name: str) -> bool:
        if name not in self._names:
            return False
        self._names[name] = self._names.pop(name)
        return True

    async def _admit(self, name: str, upload: Projection | None) -> bool:
        if len(self._names) >= self._capacity and not self._idle():
            message = f"all {self._capacity} projections are in use; try again later."
            raise RequestError(message, HTTPStatus.SERVICE_UNAVAILABLE)
        if name not in await self._keep([*self._names, name], upload):
            return False
        # Evicting only now means that an unknown name costs no live projection its place.
        evicted = self._idle()[: max(0, len(self._names) + 1 - self._capacity)]
        for old in evicted:
            del self._names[old]
        self._names[name] = None
        if evicted:
            await self._keep(list(self._names), None)
        return True

    def _idle(self) -> list[str]:
        used = self._in_use()
        return [name for name in self._names if name not in used]


class Store(Generic[T]):
    """A worker's loaded projections."""

    def __init__(self, load: Callable[[Projection], T]) -> None:
        self.loaded: dict[str, T] = {}
        self._load = load
        self._lists: dict[str, set[str]] = {}

    def keep(self, owner: str, names: list[str], upload: Projection | None) -> list[str]:
        """Replaces the list of API server `owner`, and returns those of its names that are loaded."""
        if upload and upload.name not in self.loaded:
            self.loaded[upload.name] = self._load(upload)
        held = [name for name in names if name in self.loaded]
        self._lists[owner] = set(held)
        for name in self.loaded.keys() - set().union(*self._lists.values()):
            del self.loaded[name]
        return held
