"""The engine and its scorers, and whether they are fit for traffic."""

import asyncio
import logging

from credence.engines.base import Engine, ServedModel
from credence.errors import CredenceError, Unreachable, unknown_model
from credence.scoring.adapter import Adapter
from credence.scoring.matching import verified_scorers
from credence.scoring.scorer import Scorer

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
_POLL_DEADLINE_SECONDS = 20.0
_VERIFY_DEADLINE_SECONDS = 300.0


class Gateway:
    def __init__(self, engine: Engine, only_model: str | None, adapters: list[Adapter]) -> None:
        self._engine = engine
        self._only_model = only_model
        self._adapters = adapters
        self._verified_models: list[ServedModel] | None = None
        self.scorers: dict[str, Scorer] = {}

    def require_ready(self) -> None:
        if self._verified_models is None:
            raise Unreachable(
                "The engine is down, or has not passed its checks. The server's log has the cause.",
                code="engine_unavailable",
            )

    def scorer(self, model: str | None) -> Scorer:
        """A request that names no model gets the first."""
        self.require_ready()
        if model is None:
            return next(iter(self.scorers.values()))
        if model not in self.scorers:
            raise unknown_model(model, self.scorers)
        return self.scorers[model]

    async def refresh(self) -> None:
        """An engine that was away may be back with other weights, so it is verified again."""
        try:
            async with asyncio.timeout(_POLL_DEADLINE_SECONDS):
                models = await self._engine.models()
            if models != self._verified_models:
                async with asyncio.timeout(_VERIFY_DEADLINE_SECONDS):
                    self.scorers = await verified_scorers(self._engine, self._only_model, self._adapters)
                self._verified_models = models
        except (CredenceError, TimeoutError) as error:
            self._verified_models = None
            raise CredenceError(str(error) or "The engine does not answer.") from error

    async def watch(self) -> None:
        last_problem = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self.refresh()
                last_problem = None
            except CredenceError as error:
                if str(error) != last_problem:
                    logger.error("Not ready: %s", error)
                last_problem = str(error)
