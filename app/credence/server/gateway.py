"""The replicas, and which of them gets a request."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar, get_args

from credence import metrics
from credence.adapter.format import Adapter
from credence.engines.base import Engine
from credence.engines.fleet import Fleet
from credence.engines.retries import with_retries
from credence.engines.selection import no_vllm
from credence.errors import CredenceError, EngineError, EngineTimeout, Overloaded, Unreachable, unknown_model
from credence.policies.abstention import threshold_of
from credence.policies.max_error import Procedure, usual_temperature
from credence.scoring.matching import verified_scorers
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer
from credence.server import replica as replicas
from credence.server.replica import Replica, State
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class Gateway:
    def __init__(
        self, fleet: Fleet, settings: ServerSettings, adapters: list[Adapter], is_main: bool = True
    ) -> None:
        """The metric of replicas counts those of the main gateway alone."""
        self._is_main = is_main
        self._fleet = fleet
        self._only_model = settings.engine.model
        self.adapters = adapters  # those that were given; shipped ones are found by name
        self.defaults = ConfidenceOptions(
            abstain_below=settings.abstain_below,
            max_error=settings.max_error,
            uncalibrated=settings.uncalibrated,
        )
        self._replicas: dict[str, Replica] = {}
        # The adapter that each name has been served with, which every replica of it must pass with.
        self._adapter_ids: dict[str, str] = {}

    @property
    def scorers(self) -> dict[str, Scorer]:
        """One for each model that is served now."""
        return {name: scorer for replica in self._ready() for name, scorer in replica.scorers.items()}

    @property
    def states(self) -> Counter[State]:
        return Counter(replica.state for replica in self._replicas.values())

    def scorer(self, model: str | None) -> Scorer:
        """A scorer of `model`, or of the first, for reading its adapter. To serve a request, use `run`."""
        scorers = self.scorers
        if model is None and scorers:
            return next(iter(scorers.values()))
        if model in scorers:
            return scorers[model]
        known = {name for replica in self._replicas.values() for name in replica.scorers}
        if model is None or not scorers or model in known:
            raise Unreachable(
                "The engine is down, or has not passed its checks. The server's log has the cause.",
                code="engine_unavailable",
            )
        raise unknown_model(model, scorers)

    async def run(
        self,
        model: str,
        sequences: int,
        work: Callable[[Scorer], Awaitable[_Result]],
        can_repeat: Callable[[], bool],
    ) -> _Result:
        """All of `work` runs on the least loaded replica, which then holds its prefix for every read.

        Where the replica fails or is overloaded, the work moves to another for as long as `can_repeat`.
        """
        self.scorer(model)
        tried: list[Replica] = []
        failures = 0

        async def attempt() -> _Result:
            # One that turns requests away has little load, and would otherwise be everyone's first choice.
            replica = min(
                self._candidates(model, tried), key=lambda r: (r.is_overloaded, r.load, random.random())
            )
            tried.append(replica)
            async with replica.working(sequences):
                return await work(replica.scorers[model])

        def may_move(error: EngineError) -> bool:
            nonlocal failures
            # A request that brings down its engine must not be handed to every other.
            failures += not isinstance(error, Unreachable | Overloaded)
            if failures > 1 or isinstance(error, EngineTimeout):
                return False
            if not (can_repeat() and self._candidates(model, tried)):
                return False
            logger.warning("%s failed (%s), so another is tried", tried[-1].name, type(error).__name__)
            return True

        return await with_retries(attempt, may_move)

    def interrupt(self, error: CredenceError) -> None:
        for replica in self._replicas.values():
            replica.interrupt(error)

    async def start(self) -> None:
        """Raises, with the cause, where no replica is fit for traffic."""

        async def first_look(replica: Replica) -> None:
            await replica.poll()
            await replica.check()

        await self._discover()
        await asyncio.gather(*map(first_look, self._replicas.values()))
        self._count()
        if not self._ready():
            problems = {replica.problem: replica.state for replica in self._replicas.values()}
            refusal = next((problem for problem, state in problems.items() if state == "refused"), None)
            raise (
                CredenceError(refusal)
                if refusal
                else no_vllm(next(iter(problems), None) or "Its host has no address.")
            )

    async def watch(self) -> None:
        watchers: dict[Replica, asyncio.Task[None]] = {}
        try:
            while True:
                for replica in watchers.keys() - self._replicas.values():
                    if not replica.load:  # until then it is watched, in case it freezes
                        watchers.pop(replica).cancel()
                for replica in self._replicas.values() - watchers.keys():
                    watchers[replica] = asyncio.create_task(replica.watch())
                self._count()
                await asyncio.sleep(replicas.POLL_SECONDS)
                await self._discover()
        finally:
            for watcher in watchers.values():
                watcher.cancel()

    async def adopt(self, adapters: list[Adapter]) -> None:
        """Serve with other adapters, if every ready replica passes with them. Running requests keep theirs.

        Where none is ready, those that the former adapters were refused on decide.
        """
        passed: dict[Replica, dict[str, Scorer]] = {}
        refused = [replica for replica in self._replicas.values() if replica.state == "refused"]
        while replica := next((r for r in self._ready() or refused if r not in passed), None):
            passed[replica] = await self._scorers_with(adapters, replica.engine, replica.state == "ready")
        if not passed:
            raise Unreachable("No engine answers.")
        self.adapters = adapters
        for replica, scorers in passed.items():
            replica.scorers = scorers
            self._note_adapters(scorers)

    async def _discover(self) -> None:
        engines = await self._fleet()
        self._replicas = {
            name: self._replicas.get(name) or Replica(name, engine, self._verify)
            for name, engine in engines.items()
        }

    async def _verify(self, engine: Engine, again: bool) -> dict[str, Scorer]:
        adapters = None
        while adapters is not self.adapters:  # they can be replaced while a check runs
            adapters = self.adapters
            scorers = await self._scorers_with(adapters, engine, again)
        for name, scorer in scorers.items():
            own = scorer.adapter.id if scorer.adapter else None
            if self._adapter_ids.get(name, own) != own:
                raise CredenceError(
                    f"It serves other weights as {name} than those of the adapter {self._adapter_ids[name]}."
                )
        self._note_adapters(scorers)
        return scorers

    async def _scorers_with(self, adapters: list[Adapter], engine: Engine, again: bool) -> dict[str, Scorer]:
        scorers = await verified_scorers(engine, self._only_model, adapters, again)
        for scorer in scorers.values():  # a default that cannot be met would fail every request
            await threshold_of(scorer, self.defaults, Procedure(usual_temperature(scorer)))
        return scorers

    def _note_adapters(self, scorers: dict[str, Scorer]) -> None:
        self._adapter_ids |= {name: scorer.adapter.id for name, scorer in scorers.items() if scorer.adapter}

    def _ready(self) -> list[Replica]:
        return [replica for replica in self._replicas.values() if replica.state == "ready"]

    def _candidates(self, model: str, tried: list[Replica]) -> list[Replica]:
        return [replica for replica in self._ready() if model in replica.scorers and replica not in tried]

    def _count(self) -> None:
        for state in get_args(State) if self._is_main else ():
            metrics.REPLICAS.labels(state).set(self.states[state])
