"""What every POST route does around its own work: admit, parse, choose a replica, reply and count."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from pydantic import BaseModel
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.memo import request_memo
from credence.scoring.scorer import Scorer
from credence.server import render
from credence.server.admission import read_body
from credence.server.delivery import Framing, reply_with_events, reply_with_json
from credence.server.middleware import API_KEY
from credence.server.schemas import Body, parse_request
from credence.server.service import Call, Caller, Service

# It also frees the place of a client that has stopped reading its stream.
REQUEST_DEADLINE_SECONDS = 3600.0

_Body = TypeVar("_Body", bound=Body)


@dataclass(frozen=True)
class About:
    """What the API's description says of a route."""

    summary: str
    example: Json
    reply: type[BaseModel]
    event: type[BaseModel] | None = None  # of its stream


@dataclass(frozen=True)
class Endpoint(Generic[_Body]):
    """A bare ASGI application, so that a disconnect can cancel its work."""

    about: About
    service: Service
    route: str
    shape: type[_Body]
    complete: Callable[[Call, _Body], Awaitable[Json]]
    stream: Callable[[Call, _Body, render.Send], Awaitable[None]] | None = None
    framing: type[Framing] = Framing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        with self.service.admission.ticket() as ticket, request_memo():
            raw = await read_body(Request(scope, receive), ticket)
            body, size = await parse_request(raw, self.shape), len(raw)
            del raw
            caller = Caller(scope.get(API_KEY, b""), start)
            if API_KEY in scope:
                body.cache_salt = await self.service.salts.of(scope[API_KEY], body.cache_salt)
            model = self.service.gateway.scorer(body.model).model
            body.require_bounded_work(model.context_length)
            ticket.cover(size, body.sequences)
            if body.stream:
                await reply_with_events(
                    partial(self._streamed, body, model.name, caller), self.framing(), scope, receive, send
                )
            else:
                await reply_with_json(partial(self._whole, body, model.name, caller), scope, receive, send)

    async def _whole(self, body: _Body, model: str, caller: Caller) -> Json:
        async def attempt(scorer: Scorer) -> Json:
            async with self._call(scorer, caller) as call:
                return await self.complete(call, body)

        return await self.service.gateway.run(model, body.sequences, attempt, lambda: True)

    async def _streamed(self, body: _Body, model: str, caller: Caller, emit: render.Send) -> None:
        has_begun = False

        def send(chunk: Json) -> Awaitable[None]:
            nonlocal has_begun
            has_begun = True
            return emit(chunk)

        async def attempt(scorer: Scorer) -> None:
            assert self.stream  # the other routes' bodies refuse `stream`
            async with self._call(scorer, caller) as call:
                await self.stream(call, body, send)

        await self.service.gateway.run(model, body.sequences, attempt, lambda: not has_begun)

    @asynccontextmanager
    async def _call(self, scorer: Scorer, caller: Caller) -> AsyncIterator[Call]:
        call = Call(self.service, self.route, scorer, caller)
        try:
            async with asyncio.timeout(REQUEST_DEADLINE_SECONDS):
                yield call
        except TimeoutError:
            raise CredenceError(
                f"The request took over {REQUEST_DEADLINE_SECONDS:g} s.", status=504
            ) from None
        finally:
            self.service.observer.count_tokens(scorer.model.name, call.usage)
