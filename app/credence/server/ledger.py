"""The server's side of the feedback store, where no reply ever waits for the database."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, TypeVar

import pydantic_core

from credence import metrics
from credence.data.store_location import is_database_url
from credence.engines.base import Json
from credence.errors import CredenceError, RequestError
from credence.hashing import digest
from credence.policies.events import Finished
from credence.server.gateway import Gateway
from credence.server.salts import CacheSalts
from credence.settings import ServerSettings

if TYPE_CHECKING:
    from credence.data.feedback_store import FeedbackStore

logger = logging.getLogger(__name__)

MOST_WAITING_BYTES = 128 * 2**20  # of answers that the database has not taken yet; further ones are lost
RETRY_SECONDS, REFRESH_SECONDS = 1.0, 15.0
ARRIVAL_SECONDS = 3.0  # for which feedback waits for an answer that another worker is still writing
_DEADLINE_SECONDS = 15.0
_ROWS_A_WRITE, _GRADES_SHOWN = 500, 1000

_Result = TypeVar("_Result")


def hidden_ids(identity: str) -> tuple[str, str]:
    """Those of a reply's answer that a larger model's replaced, and of its answer that was withheld."""
    return digest(f"replaced {identity}"), digest(f"withheld {identity}")


class Ledger:
    def __init__(self, store: "FeedbackStore", days: float) -> None:
        self._store, self._retention = store, days * 86400
        self._owners = CacheSalts(None)  # a slow hash of each key, which is the same after a restart
        # Its own, so that a database that hangs cannot take the threads that replies need.
        self._threads = ThreadPoolExecutor(4, "store")
        self._waiting: list[tuple[bytes, Json]] = []
        self._waiting_bytes = 0
        self._has_work, self._problem = asyncio.Event(), ""

    def keep(self, identity: str, key: bytes, ending: Finished) -> None:
        confidence, origin = ending.confidence, ending.origin
        if not (confidence and origin and origin.generation):
            return
        content = {
            "request": {name: value for name, value in origin.request.items() if name != "cache_salt"},
            "generation": origin.generation.stored(),
            "confidence": confidence.model_dump(exclude={"segments"}),
            "weights": origin.scorer.model.root,
        }
        row: Json = {"id": identity, "choice": ending.index, "created": time.time()}
        # One grade of a long answer does not say which sentence was wrong, so no head can learn from it.
        is_steered = ending.vote or confidence.stopped or confidence.stopped_thinking
        is_plain = not is_steered and confidence.basis == "answer"
        row |= {"model": origin.scorer.model.name, "is_plain": is_plain}
        row |= confidence.model_dump(include={"adapter", "score", "calibrated"})
        row["content"] = pydantic_core.to_json(content, inf_nan_mode="null", ensure_ascii=True).decode()
        if self._waiting_bytes + len(row["content"]) > MOST_WAITING_BYTES:
            metrics.STORED.labels("lost").inc()
            return
        self._waiting.append((key, row))
        self._waiting_bytes += len(row["content"])
        self._has_work.set()

    async def grade(self, identity: str, choice: int, key: bytes, right: bool, is_random: bool) -> None:
        owner = await self._owner(key)
        await self._once_written(
            [identity], partial(self._store.grade, identity, choice, owner, right, is_random)
        )

    async def delete(self, identity: str, key: bytes) -> None:
        every = [identity, *hidden_ids(identity)]
        await self._once_written(every, partial(self._store.delete, every, await self._owner(key)))

    async def queue(self, key: bytes, count: int) -> list[Json]:
        return await self._run(partial(self._store.queue, await self._owner(key), count))

    async def write_forever(self) -> None:
        while await self._has_work.wait():
            try:
                await self._write()
            except CredenceError:
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        with suppress(CredenceError):
            await self._write()
        if self._waiting:
            logger.error("%d answers never reached the store", len(self._waiting))
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        self._store.close()

    async def watch(self, gateways: list[Gateway]) -> None:
        """Delete what has expired, and publish how the latest grades compare with their scores."""
        while True:
            with suppress(CredenceError):
                await self._run(partial(self._store.expire, time.time() - self._retention))
                for scorer in [scorer for gateway in gateways for scorer in gateway.scorers.values()]:
                    if scorer.adapter:
                        for kind in ("random", "volunteered"):
                            await self._publish(scorer.model.name, scorer.adapter.id, kind)
            await asyncio.sleep(REFRESH_SECONDS)

    async def _run(self, operation: Callable[[], _Result]) -> _Result:
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, operation)
        except RequestError:
            raise
        except (CredenceError, TimeoutError) as error:
            metrics.STORE_ERRORS.inc()
            if (problem := str(error) or "The store does not answer.") != self._problem:
                self._problem = problem
                logger.error("%s", problem)
            raise _store_down() from None

    async def _write(self) -> None:
        while batch := self._waiting[:_ROWS_A_WRITE]:
            owners = {key: await self._owner(key) for key in {key for key, _ in batch}}
            await self._run(partial(self._store.add, [row | {"owner": owners[key]} for key, row in batch]))
            del self._waiting[: len(batch)]
            self._waiting_bytes -= sum(len(row["content"]) for _, row in batch)
            self._problem = ""
            metrics.STORED.labels("written").inc(len(batch))
        self._has_work.clear()

    async def _once_written(self, identities: list[str], change: Callable[[], bool]) -> None:
        deadline, pause = time.monotonic() + ARRIVAL_SECONDS, 0.01
        while not await self._run(change):
            if time.monotonic() > deadline:
                if any(row["id"] in identities for _, row in self._waiting):
                    raise _store_down()
                raise RequestError(
                    "The store has no such answer for this key. It may have expired, or have been unscored "
                    "or withheld.",
                    param="id",
                    code="not_found",
                    status=404,
                )
            await asyncio.sleep(pause := min(2 * pause, 0.5))

    async def _publish(self, model: str, adapter: str, kind: str) -> None:
        rows = await self._run(partial(self._store.latest_grades, adapter, kind == "random", _GRADES_SHOWN))
        metrics.GRADED.labels(model, kind).set(len(rows))
        for gauge, column in ((metrics.GRADED_ACCURACY, "is_right"), (metrics.GRADED_SCORE, "score")):
            gauge.labels(model, kind).set(fmean(row[column] for row in rows) if rows else math.nan)

    async def _owner(self, key: bytes) -> str:
        return await self._owners.of(key, "feedback") if key else ""


def _store_down() -> CredenceError:
    return CredenceError("The store cannot be used now. The server's log has the cause.", status=503)


@asynccontextmanager
async def open_ledger(settings: ServerSettings) -> AsyncIterator[Ledger | None]:
    if not settings.store:
        yield None
        return
    from credence.data.feedback_store import FeedbackStore, StoreDown  # it takes a fifth of a second

    store = FeedbackStore(settings.store, create=True)
    try:
        await asyncio.to_thread(store.check)
    except StoreDown as error:
        if not is_database_url(settings.store):
            raise
        logger.error("%s Answers are served, and wait for it in memory.", error)
    ledger = Ledger(store, settings.store_days)
    writing = asyncio.create_task(ledger.write_forever())
    try:
        yield ledger
    finally:
        writing.cancel()
        await ledger.close()
