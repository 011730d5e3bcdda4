"""One engine, whether it is fit for traffic, and the requests that are running on it."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Literal

from credence.engines.base import Engine, ServedModel
from credence.errors import CredenceError, EngineError, EngineTimeout, Overloaded, Unreachable
from credence.scoring.scorer import READ_DEADLINE_SECONDS, Scorer

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
POLL_DEADLINE_SECONDS = 10.0
# After this many polls in a row without any reply, the engine is frozen and its requests are ended.
_FROZEN_POLLS = 3
# One that is ready is checked again too: vLLM answers polls while its core hangs, and an engine behind
# a proxy can be swapped without an outage.
_POLLS_A_CHECK = {"down": 0, "refused": 10, "ready": 30}
_CHECK_SECONDS = {"down": 300.0, "refused": 300.0, "ready": READ_DEADLINE_SECONDS}
# A ready one leaves after this many failed checks in a row, since one can be noise. They come a poll apart.
_FAILED_CHECKS = 3
_OVERLOAD_SECONDS = 2.0  # for which one that has turned a request away is the last choice

State = Literal["ready", "down", "refused"]
Verify = Callable[[Engine, bool], Awaitable[dict[str, Scorer]]]


class Replica:
    def __init__(self, name: str, engine: Engine, verify: Verify) -> None:
        self.name = name
        self.engine = engine
        self._verify = verify
        self.state: State = "down"
        self.problem: str | None = None
        self.scorers: dict[str, Scorer] = {}
        self.load = 0  # sequences in flight
        self._models: list[ServedModel] = []
        self._checked_at = -math.inf
        self._silent_polls = 0
        self._running: dict[asyncio.Timeout, CredenceError | None] = {}
        self._failed_checks = 0
        self._overloaded_until = 0.0

    @property
    def is_overloaded(self) -> bool:
        return time.monotonic() < self._overloaded_until

    @asynccontextmanager
    async def working(self, sequences: int) -> AsyncIterator[None]:
        self.load += sequences
        interruption = asyncio.timeout(None)
        try:
            async with interruption:
                self._running[interruption] = None
                yield
        except TimeoutError as error:
            raise self._running[interruption] or error from None
        except Unreachable as error:
            self._leave("down", str(error))  # without waiting for the next poll
            raise
        except Overloaded:
            self._overloaded_until = time.monotonic() + _OVERLOAD_SECONDS
            raise
        finally:
            self.load -= sequences
            del self._running[interruption]

    def interrupt(self, error: CredenceError) -> None:
        """End every running request with this error."""
        for interruption, earlier in self._running.items():
            if earlier is None:
                self._running[interruption] = error
                interruption.reschedule(0)

    async def watch(self) -> None:
        """A check can queue behind traffic, so the polls go on beside it."""

        async def poll() -> None:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                await self.poll()

        async def check() -> None:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                if time.monotonic() >= self._checked_at + POLL_SECONDS * _POLLS_A_CHECK[self.state]:
                    await self.check()

        await asyncio.gather(poll(), check())

    async def poll(self) -> None:
        try:
            async with asyncio.timeout(POLL_DEADLINE_SECONDS):
                models = await self.engine.models()
        except Overloaded as error:
            self._silent_polls = 0
            self._postpone_check(error)
            return
        except (CredenceError, TimeoutError) as error:
            self._models = []
            self._silent_polls = (
                self._silent_polls + 1 if isinstance(error, TimeoutError | EngineTimeout) else 0
            )
            cause = f" ({error.__cause__})" if isinstance(error, Unreachable) else ""
            self._leave("down", f"{error}{cause}" or "The engine does not answer.")
            if self._silent_polls >= _FROZEN_POLLS:
                self.interrupt(EngineError("The engine has stopped answering.", status=503))
            return
        self._silent_polls = 0
        if models != self._models:
            self._models = models
            if self.state != "down":
                self._leave("down", "Its models have changed, and are being checked.")

    async def check(self) -> None:
        """An engine that was away may be back with other weights, so it gets no traffic until it passes."""
        models, self._checked_at = self._models, time.monotonic()
        if not models:
            return
        try:
            async with asyncio.timeout(_CHECK_SECONDS[self.state]):
                scorers = await self._verify(self.engine, self.state == "ready")
        except Overloaded as error:
            self._postpone_check(error)
        except (CredenceError, TimeoutError) as error:
            self._failed_checks += 1
            problem = str(error) or "The engine does not answer its checks."
            if self.state == "ready" and self._failed_checks < _FAILED_CHECKS:
                logger.warning("%s failed a check, and is checked again: %s", self.name, problem)
                self._checked_at = -math.inf
            else:
                self._leave("down" if isinstance(error, EngineError | TimeoutError) else "refused", problem)
        else:
            self._failed_checks = 0
            if self._models is models:  # or it was away again meanwhile
                if self.problem:
                    logger.info("%s is ready", self.name)
                self.scorers, self.state, self.problem = scorers, "ready", None

    def _postpone_check(self, error: Overloaded) -> None:
        """Overload says nothing of the weights. A proxy also answers so while its engine is replaced."""
        self._checked_at = -math.inf
        if self.state == "down":
            self._leave("down", str(error))

    def _leave(self, state: State, problem: str) -> None:
        if problem != self.problem:
            logger.error("%s gets no traffic: %s", self.name, problem)
        self.state, self.problem = state, problem
