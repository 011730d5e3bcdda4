"""Responses whose work is cancelled when the client hangs up, and errors in OpenAI's shape."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from itertools import count
from typing import Any

import orjson
import pydantic_core
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.server import render

logger = logging.getLogger(__name__)


# The key in an ASGI scope for the status of a failure that came after the status line.
FAILURE = "credence.failure"
_LAST_EVENT_SECONDS = 10
_MOST_EVENTS_WAITING = 64  # then a slow client slows its engine's stream
_RETRY_AFTER = {429: "1", 503: "5"}


def error_response(error: CredenceError) -> Response:
    headers = {"Retry-After": _RETRY_AFTER[error.status]} if error.status in _RETRY_AFTER else None
    return Response(orjson.dumps(_error_body(error)), error.status, headers, "application/json")


def _error_body(error: CredenceError) -> Json:
    kind = (
        "rate_limit_error"
        if error.status == 429
        else "invalid_request_error"
        if error.status < 500
        else "server_error"
    )
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def _echoing(reply: Json) -> bytes:
    """For a reply that may repeat parts of the request, whose integers can be too large for orjson."""
    return pydantic_core.to_json(reply, inf_nan_mode="null")


class Framing:
    """How one stream of a completion is written."""

    end = b"data: [DONE]\n\n"

    def event(self, event: Json) -> bytes:
        return b"data: %b\n\n" % orjson.dumps(event)

    def failure(self, error: CredenceError) -> bytes:
        return self.event(_error_body(error))


class NamedFraming(Framing):
    """The Responses API names and numbers its events."""

    end = b""

    def __init__(self) -> None:
        self._numbers = count()

    def event(self, event: Json) -> bytes:
        numbered = event | {"sequence_number": next(self._numbers)}
        return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), _echoing(numbered))

    def failure(self, error: CredenceError) -> bytes:
        # OpenAI's description has the fields at the top, and its clients raise only for a nested `error`.
        body = _error_body(error)
        return self.event(body["error"] | body | {"type": "error"})


def as_credence_error(error: Exception) -> CredenceError:
    return (
        error
        if isinstance(error, CredenceError)
        else CredenceError("The server failed. Its log has the cause.")
    )


async def reply_with_json(
    produce: Callable[[], Awaitable[Json]], scope: Scope, receive: Receive, send: Send
) -> None:
    async def respond() -> None:
        await Response(_echoing(await produce()), media_type="application/json")(scope, receive, send)

    await _until_disconnect(receive, respond())


async def reply_with_events(
    produce: Callable[[render.Send], Awaitable[None]],
    framing: Framing,
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    """The status line waits for the first event, so that a refusal can still be a 4xx."""
    events: asyncio.Queue[bytes | None] = asyncio.Queue(_MOST_EVENTS_WAITING)
    writer: asyncio.Task[None] | None = None

    def emit(data: bytes) -> Awaitable[None]:
        nonlocal writer
        writer = writer or asyncio.create_task(_write_events(events, send))
        return events.put(data)

    async def close(last: bytes) -> None:
        await emit(last)
        await events.put(None)
        assert writer
        await writer

    async def respond() -> None:
        try:
            await produce(lambda event: emit(framing.event(event)))
        except Exception as error:
            if writer is None:
                raise
            if not isinstance(error, CredenceError):
                logger.exception("A stream failed")
            failure = as_credence_error(error)
            scope[FAILURE] = failure.status
            with suppress(TimeoutError):  # the client may have stopped reading
                async with asyncio.timeout(_LAST_EVENT_SECONDS):
                    await close(framing.failure(failure))
        else:
            await close(framing.end)

    try:
        await _until_disconnect(receive, respond())
    finally:
        if writer:
            writer.cancel()


async def _write_events(events: asyncio.Queue[bytes | None], send: Send) -> None:
    """Until None comes. Events that are ready together go in one write, the dearest part of relaying one."""
    await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
    more = True
    while more:
        ready = [await events.get()]
        while not events.empty():
            ready.append(events.get_nowait())
        more = ready[-1] is not None
        body = b"".join(filter(None, ready))
        await send({"type": "http.response.body", "body": body, "more_body": more})


_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx would hold the events back
]


async def _until_disconnect(receive: Receive, work: Coroutine[Any, Any, None]) -> None:
    """The request's body has been read, so all that `receive` can still bring is the disconnect."""
    working = asyncio.create_task(work)
    hung_up = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
    finally:
        working.cancel()
        hung_up.cancel()
        await asyncio.wait([working])  # its place in the limits is free only once it has let go
