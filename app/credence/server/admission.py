"""The limits on what comes in."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request

from credence import metrics
from credence.errors import RequestError
from credence.server.json_size import ValueCounter

MAX_BODY_BYTES = 32 * 2**20  # room for several images
MAX_COPIED_BYTES = 512 * 2**20  # each sample sends the engine its own copy
BODY_DEADLINE_SECONDS = 60.0
# A body counts as one more sequence for each of these, so the limit also bounds the memory of bodies.
BYTES_A_SEQUENCE = 2**18


class Admission:
    """Counts the sequences that requests may have running in the engines."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken = 0.0

    @contextmanager
    def ticket(self) -> Iterator["Ticket"]:
        ticket = Ticket(self)
        try:
            yield ticket
        finally:
            self.change(-ticket.held, ticket.held)

    def change(self, by: float, held: float) -> None:
        # A request that is alone is let in whatever its size, or it would be told to retry for ever.
        if by > 0 and int(self._taken + by) > self._limit and self._taken - held >= 1:
            raise RequestError(
                "The server is at its limit of work in flight.", code="rate_limit_exceeded", status=429
            )
        self._taken += by
        metrics.IN_FLIGHT.inc(by)


class Ticket:
    """One request's share."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.held = 0.0

    def cover(self, body_bytes: int, sequences: int) -> None:
        """Hold the places of a request that has arrived."""
        if body_bytes * sequences > MAX_COPIED_BYTES:
            limit = f"{MAX_COPIED_BYTES // 2**20} MiB"
            raise RequestError(
                f"The request body times its {sequences} sequences is over {limit}.", status=413
            )
        self.hold(sequences + sequences * body_bytes // BYTES_A_SEQUENCE)

    def hold(self, places: float) -> None:
        if places > self.held:
            self._admission.change(places - self.held, self.held)
            self.held = places


async def read_body(request: Request, ticket: Ticket) -> bytearray:
    """An upload holds places only for the bytes that have come, since announcing them costs nothing."""
    body, values = bytearray(), ValueCounter()
    _require_size(int(request.headers.get("content-length", 0)))  # the HTTP parser has checked its form
    try:
        async with asyncio.timeout(BODY_DEADLINE_SECONDS):
            async for part in request.stream():
                body += part
                _require_size(len(body))
                ticket.hold(len(body) / BYTES_A_SEQUENCE)  # exact, by a power of two
                values.feed(part)
    except TimeoutError:
        raise RequestError(
            f"The request body took over {BODY_DEADLINE_SECONDS:g} s to arrive.", status=408
        ) from None
    values.flush()
    return body


def _require_size(body_bytes: int) -> None:
    if body_bytes > MAX_BODY_BYTES:
        raise RequestError(f"The request body is over {MAX_BODY_BYTES // 2**20} MiB.", status=413)
