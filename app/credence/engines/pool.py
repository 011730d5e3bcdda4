"""Spreading a long run's work over replicas, so that it outlasts an engine's restart."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from credence.errors import EngineError

logger = logging.getLogger(__name__)

# The waits double up to a minute, and add up to five minutes: enough for a large model to load again.
ATTEMPTS, FIRST_WAIT_SECONDS = 12, 0.5
_LONGEST_WAIT_SECONDS = 60
_REST_SECONDS = 10  # for which one that has failed is the last choice

_Replica = TypeVar("_Replica")
_Result = TypeVar("_Result")


@dataclass
class _Member(Generic[_Replica]):
    replica: _Replica
    load: int = 0
    rests_until: float = 0.0

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self.rests_until


class Pool(Generic[_Replica]):
    def __init__(self, replicas: Sequence[_Replica]) -> None:
        self._members = [_Member(replica) for replica in replicas]

    def __len__(self) -> int:
        return len(self._members)

    async def run(self, work: Callable[[_Replica], Awaitable[_Result]]) -> _Result:
        """All of `work` runs on one replica, whose cache then holds its text. It must be safe to repeat."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(EngineError),
            stop=stop_after_attempt(ATTEMPTS),
            wait=wait_exponential(FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS),
            reraise=True,
        )
        return await retrying(self._attempt, work)

    async def _attempt(self, work: Callable[[_Replica], Awaitable[_Result]]) -> _Result:
        member = min(self._members, key=lambda m: (m.is_resting, m.load))
        member.load += 1
        try:
            return await work(member.replica)
        except EngineError as error:
            if not member.is_resting:
                logger.warning("An engine failed (%s), and its work is tried again", type(error).__name__)
                member.rests_until = time.monotonic() + _REST_SECONDS
            raise
        finally:
            member.load -= 1
