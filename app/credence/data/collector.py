"""Getting generations from an engine, or from the run file where an earlier run got them."""

import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from credence.adapter.canaries import (
    TOLERANCE,
    Canary,
    canary_drift,
    has_same_template,
    pin_canaries,
    record_canaries,
)
from credence.answers.question import Served
from credence.data.run_store import RunStore
from credence.engines.base import MAX_ROWS_PER_READ, Engine, Json, ServedModel, Tap
from credence.errors import CredenceError, EngineError, RequestError
from credence.long_runs import skip_if_too_long
from credence.scoring.assessment import supplied_answer
from credence.scoring.generation import SCORING_FIELDS, Generation, Transcript, generations_in

_CANARY_ROWS = list(range(MAX_ROWS_PER_READ))
# On one engine the same weights differ by no more than this from batch to batch.
_BATCH_NOISE = 0.05


@dataclass(frozen=True)
class Collector:
    """`fit` and `eval` both draw through one. Only a generation that is new has the tap's rows."""

    engine: Engine
    model: ServedModel
    store: RunStore
    tap: Tap | None = None
    weights: Sequence[str] = ()  # what tells them from others of the same name, in a file that holds both

    async def remembered(self, origin: list[object], find: Callable[[], Awaitable[Json]]) -> Json:
        if (stored := self.store.get_json([*self.weights, *origin])) is None:
            self.store.put_json([*self.weights, *origin], stored := await find())
        return stored

    async def generations(self, request: Json, source: str, reply: str | None = None) -> list[Generation]:
        """The choices of a request, or `reply` as its answer. There are none where it is too long."""
        request, fresh = request | {"model": self.model.name}, list[Generation]()

        async def find() -> Json:
            if reply is None:
                found = generations_in(await self.engine.complete(request | SCORING_FIELDS, self.tap))
            else:
                found = [await supplied_answer(self.engine, self.model, request, reply, self.tap)]
            fresh.extend(_usable(found))
            return {"answers": [generation.stored() for generation in fresh]}

        try:
            stored = await self.remembered(
                ["drawn", request] if reply is None else ["supplied", request, reply], find
            )
        except RequestError as error:
            skip_if_too_long(error, source)
            return []
        found = fresh or map(Generation.from_stored, stored["answers"])
        # The server gives an empty answer no score, so there is nothing to learn from one.
        return [g.readable_in(self.model.context_length) for g in found if g.token_ids]

    def served(self, served: Served) -> Generation:
        """An answer from the feedback store, with the tokens and logprobs that it was scored by."""
        if not {self.model.name, self.model.root} & set(served.model_names):
            raise CredenceError(
                f"The store's answers are by {served.model_names[0]}, and not by {self.model.name}. "
                "Change --model."
            )
        return Generation.from_stored(served.generation).readable_in(self.model.context_length)

    async def continuation(self, request: Json, prefix: Generation) -> Generation:
        """Another way on from `prefix`, as a whole answer."""
        request, token_ids = request | {"model": self.model.name}, prefix.all_ids

        async def find() -> Json:
            transcript = Transcript(token_ids)
            async with aclosing(self.engine.stream(request | SCORING_FIELDS, after=token_ids)) as chunks:
                async for chunk in chunks:
                    for delta in chunk.deltas:
                        transcript.feed(delta)
            return _usable([transcript.generation()])[0].stored()

        stored = await self.remembered(["continuation", request, token_ids], find)
        return prefix.followed_by(Generation.from_stored(stored))


async def require_same_model(engine: Engine, model: str, store: RunStore) -> None:
    """Stored answers are filed under the model's name, which other weights may have taken since."""
    stored = store.get_json(["canaries", model])
    if stored is None:
        store.put_json(["canaries", model], await _recorded(engine, model))
    elif not await _is_same(engine, model, stored, TOLERANCE):
        raise CredenceError(
            f"The run file holds answers that other weights gave under the name {model}. "
            "Choose a new --run-file."
        )


async def weights_id(engine: Engine, model: str, store: RunStore) -> str:
    """A name for the weights and the template that answer as `model` now, the same in every run."""
    known = store.get_json(["weights", model]) or {}
    for name, stored in known.items():
        if await _is_same(engine, model, stored, _BATCH_NOISE):
            return name
    name = uuid.uuid4().hex
    store.put_json(["weights", model], {name: await _recorded(engine, model)} | known)
    return name


async def _recorded(engine: Engine, model: str) -> Json:
    return {
        "canaries": [canary.model_dump() for canary in await record_canaries(engine, model, _CANARY_ROWS)]
    }


async def _is_same(engine: Engine, model: str, stored: Json, tolerance: float) -> bool:
    canaries = await pin_canaries(engine, model, _CANARY_ROWS, [Canary(**c) for c in stored["canaries"]])
    return await has_same_template(engine, model, canaries) and (
        await canary_drift(engine, model, _CANARY_ROWS, canaries) <= tolerance
    )


def _usable(generations: Sequence[Generation | None]) -> list[Generation]:
    if not any(generations):
        raise EngineError("The engine answered without token ids or finite logprobs, which fitting needs.")
    return [generation for generation in generations if generation]
