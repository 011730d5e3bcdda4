"""JSON and event streams from an OpenAI-compatible server. benchmarks/relay.py says why on aiohttp."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from copy import copy
from typing import Self

import aiohttp
import orjson
import pydantic_core
from yarl import URL

from credence.concurrency import give_way
from credence.engines.base import Json
from credence.engines.events import EventParser
from credence.engines.retries import with_retries
from credence.errors import CredenceError, EngineError, EngineTimeout, Overloaded, RequestError, Unreachable
from credence.memo import once_a_request

_WRITE_BYTES = 2**15


def base_url_of(text: str, peer: str = "The engine") -> URL:
    try:
        url = URL(text.rstrip("/"))
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise CredenceError(f"{peer} needs a URL such as http://127.0.0.1:8100/v1.")
    return (url if any(part.startswith("v1") for part in url.parts) else url / "v1") / ""


_shared_json = once_a_request(pydantic_core.to_json)


def _encoded(body: Json) -> list[bytes]:
    """JSON in pieces. The samples of one request share those of its large fields, and so their memory."""
    if "messages" not in body:
        return [pydantic_core.to_json(body)]
    pieces: list[bytes] = []
    for name, value in body.items():
        pieces += [b"," if pieces else b"{", pydantic_core.to_json(name), b":", _shared_json(value)]
    return [*pieces, b"}"]


async def _in_turns(pieces: list[bytes]) -> AsyncIterator[bytes]:
    """The same bytes in writes of a bounded size, between which the event loop runs."""
    waiting = b""
    for piece in pieces:
        for start in range(0, len(piece), _WRITE_BYTES):
            waiting += piece[start : start + _WRITE_BYTES]
            if len(waiting) >= _WRITE_BYTES:
                yield waiting
                waiting = b""
                await asyncio.sleep(0)
    yield waiting


class HttpClient:
    def __init__(
        self,
        base_url: str,
        api_key: str | None = None,
        peer: str = "The engine",
        timeout: float | None = None,
    ) -> None:
        """`timeout` is the longest silence within a reply, and before it."""
        self.base_url = base_url_of(base_url, peer)
        self.api_key = api_key
        self._peer = peer
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._session = aiohttp.ClientSession(
            # vLLM closes idle connections after 5 s, and does its own queueing.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=timeout),
        )

    def at(self, base_url: URL, headers: dict[str, str] | None = None) -> Self:
        """A client of another server, which shares this one's connections and is closed with it."""
        other = copy(self)
        other.base_url, other._headers = base_url, self._headers | (headers or {})
        return other

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(self, path: str, body: Json | None = None) -> Json:
        """GET without a body, POST with one. `path` is relative to `/v1/`."""
        async with self._open(path, body) as response:
            return self._parse(await response.read())

    async def text(self, path: str) -> str:
        async with self._open(path, None) as response:
            return await response.text(errors="replace")

    async def stream(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        parser = EventParser()
        async with self._open(path, body | {"stream": True}) as response:
            async for received in response.content.iter_any():
                for data in parser.feed(received):
                    if data == b"[DONE]":
                        await response.read()  # so that the connection can be used again
                        return
                    yield self._parse(data)
        raise EngineError(f"{self._peer} closed the stream before its end.")

    @asynccontextmanager
    async def _open(self, path: str, body: Json | None) -> AsyncIterator[aiohttp.ClientResponse]:
        await give_way()
        method = "GET" if body is None else "POST"
        pieces = [] if body is None else _encoded(body)
        size = sum(map(len, pieces))
        headers = self._headers | {"Content-Length": str(size)} if size else self._headers
        url = self.base_url.join(URL(path))

        drops = 0

        async def send() -> aiohttp.ClientResponse:
            nonlocal drops
            payload = _in_turns(pieces) if size > _WRITE_BYTES else b"".join(pieces) or None
            try:
                return await self._session.request(method, url, data=payload, headers=headers)
            # The cause holds the address, which is for the operator's eyes and not for clients'.
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                if not drops:
                    raise Unreachable(f"{self._peer} cannot be reached.") from error
                cause: Exception = error
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
                cause = error
            drops += 1
            raise EngineError(f"{self._peer} went away with the request.") from cause

        try:
            # A first drop is most often an idle connection that was closed just as we reused it.
            async with await with_retries(send, lambda _: drops == 1) as response:
                if response.status != 200:
                    raise self._refusal(response.status, await response.text(errors="replace"))
                yield response
        except aiohttp.SocketTimeoutError as error:
            raise EngineTimeout(f"{self._peer} has sent nothing for too long.") from error
        except aiohttp.ClientError as error:
            raise EngineError(f"{self._peer} broke off its reply ({type(error).__name__}).") from error

    def _parse(self, data: bytes) -> Json:
        try:
            reply = pydantic_core.from_json(data)  # which takes a bare NaN, as Python writes it
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise EngineError(f"{self._peer} sent something other than a JSON object.")
        if reply.get("error"):
            # vLLM finds some faults of a request only after it has begun the stream with a 200.
            code = reply["error"].get("code") if isinstance(reply["error"], dict) else None
            raise self._refusal(code if isinstance(code, int) else 500, data.decode())
        return reply

    def _refusal(self, status: int, text: str) -> CredenceError:
        try:
            error = orjson.loads(text)["error"]
            message, param = str(error["message"]), error.get("param")
            param = param if isinstance(param, str) else None
        except (ValueError, LookupError, TypeError):
            message, param = text[:200], None
        if status in (401, 403):
            return EngineError(f"{self._peer} refused the API key, or needs one.")
        if status in (429, 503):
            return Overloaded(
                f"{self._peer} cannot take the request now: {message}",
                code="rate_limit_exceeded",
                quotes_peer=True,
            )
        if 400 <= status < 500:
            code = "context_length_exceeded" if "maximum context length" in message else None
            return RequestError(message, param=param, code=code, status=status, quotes_peer=True)
        return EngineError(f"{self._peer} failed: {message}", quotes_peer=True)
