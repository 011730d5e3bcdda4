"""Responses whose work is cancelled when the client hangs up, and errors in OpenAI's shape."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.sampling.choices import Emit

logger = logging.getLogger(__name__)


def json_response(content: Json, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def error_body(error: CredenceError) -> Json:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def as_credence_error(error: Exception) -> CredenceError:
    return (
        error
        if isinstance(error, CredenceError)
        else CredenceError("The server failed. Its log has the cause.")
    )


class DeferredJson(Response):
    def __init__(self, produce: Callable[[], Awaitable[Json]]) -> None:
        super().__init__()
        self._produce = produce

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def respond() -> None:
            await json_response(await self._produce())(scope, receive, send)

        await _until_disconnect(receive, respond())


class EventStream(Response):
    """The status line waits for the first event, so that a refusal can still be a 4xx."""

    def __init__(self, produce: Callable[[Emit], Awaitable[None]]) -> None:
        super().__init__()
        self._produce = produce
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _until_disconnect(receive, self._respond(send))

    async def _respond(self, send: Send) -> None:
        async def write(data: bytes, more: bool = True) -> None:
            if not self._started:
                self._started = True
                await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
            await send({"type": "http.response.body", "body": b"data: %b\n\n" % data, "more_body": more})

        try:
            await self._produce(lambda event: write(orjson.dumps(event)))
        except Exception as error:
            if not self._started:
                raise
            if not isinstance(error, CredenceError):
                logger.exception("A stream failed")
            await write(orjson.dumps(error_body(as_credence_error(error))), more=False)
        else:
            await write(b"[DONE]", more=False)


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
