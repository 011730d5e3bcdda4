"""Running a small model on the CPU, in batches and off the event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from credence.errors import CredenceError

logger = logging.getLogger(__name__)

# Loading two models at once fails: imports and the default device of torch are shared by all threads.
LOADING = threading.Lock()

_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


class Batches(Generic[_Input, _Output]):
    """Inputs that arrive while a batch is running form the next."""

    def __init__(self, run: Callable[[list[_Input]], Iterable[_Output]], failure: str) -> None:
        """`failure` is what callers are told when `run` fails."""
        self._run = run
        self._failure = failure
        # By event loop, since a model is shared by the whole process.
        self._waiting: dict[object, list[tuple[_Input, asyncio.Future[_Output]]]] = {}
        self._workers: set[asyncio.Task[None]] = set()

    async def result(self, given: _Input) -> _Output:
        loop = asyncio.get_running_loop()
        if loop not in self._waiting:
            self._waiting[loop] = []
            self._workers.add(worker := loop.create_task(self._work(loop)))
            worker.add_done_callback(self._workers.discard)
        result: asyncio.Future[_Output] = loop.create_future()
        self._waiting[loop].append((given, result))
        return await result

    async def _work(self, loop: object) -> None:
        try:
            while batch := [(given, result) for given, result in self._waiting[loop] if not result.done()]:
                self._waiting[loop] = []
                await self._answer(batch)
        finally:
            del self._waiting[loop]

    async def _answer(self, batch: list[tuple[_Input, asyncio.Future[_Output]]]) -> None:
        try:
            outputs = await asyncio.to_thread(self._run, [given for given, _ in batch])
        except Exception as error:  # the callers would wait for ever
            logger.error("%s The cause: %s", self._failure, error)
            for _, result in batch:
                if not result.done():
                    result.set_exception(CredenceError(f"{self._failure} The log has the cause.", status=503))
            return
        for (_, result), output in zip(batch, outputs, strict=True):
            if not result.done():
                result.set_result(output)
