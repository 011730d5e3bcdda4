"""What surrounds every route: the key, and a request's id, log line and counts.

These are bare ASGI, because Starlette's `BaseHTTPMiddleware` hides disconnects.
"""

import hashlib
import hmac
import logging
import re
import time
import uuid
from collections.abc import Collection, Sequence

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from credence import logs, metrics
from credence.errors import RequestError
from credence.server.delivery import FAILURE, error_response

logger = logging.getLogger("credence.requests")

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_CLIENT_HUNG_UP = 499  # nginx's
API_KEY = "credence.api_key"  # where an ASGI scope holds the key that was accepted
LAYOUT_ROUTE = "/playground/layout"  # it needs a key, and is no part of the API's logs and counts


def _is_api(scope: Scope) -> bool:
    return scope["type"] == "http" and str(scope["path"]).startswith("/v1")


def with_keys(app: ASGIApp, keys: Sequence[str]) -> ASGIApp:
    # Digests have one length, so the time of a comparison does not tell a key's either.
    digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if _is_api(scope) or scope.get("path") == LAYOUT_ROUTE:
            scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
            given = hashlib.sha256(key.encode("latin-1")).digest()
            matches = sum(hmac.compare_digest(given, digest) for digest in digests)
            if scheme.lower() != "bearer" or not matches:
                error = RequestError("The API key is missing or wrong.", code="invalid_api_key", status=401)
                return await error_response(error)(scope, receive, send)
            scope[API_KEY] = key.encode("latin-1")
        return await app(scope, receive, send)

    return guarded if keys else app


def observed(app: ASGIApp, routes: Collection[str]) -> ASGIApp:
    """A path that is none of `routes` is the client's own text, and goes into no log and no label."""

    async def observing(scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_api(scope):
            return await app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        identity = given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        logs.request_id.set(identity)
        start, status, ended = time.perf_counter(), 500, False

        async def sending(message: Message) -> None:
            nonlocal status, ended
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identity.encode())]
            else:
                ended = not message.get("more_body")
            await send(message)

        try:
            return await app(scope, receive, sending)
        finally:
            route = scope["path"] if scope["path"] in routes else "other"
            _record(
                route, scope.get(FAILURE, status) if ended else _CLIENT_HUNG_UP, time.perf_counter() - start
            )

    return observing


def _record(route: str, status: int, seconds: float) -> None:
    metrics.REQUESTS.labels(route, status).inc()
    metrics.REQUEST_SECONDS.labels(route).observe(seconds)
    metrics.ERRORS.labels(route, "client").inc(400 <= status < _CLIENT_HUNG_UP)
    metrics.ERRORS.labels(route, "server").inc(status >= 500)
    fields = {"route": route, "status": status, "seconds": round(seconds, 4)}
    logger.info("%(route)s %(status)d in %(seconds).3f s", fields, extra=fields)
