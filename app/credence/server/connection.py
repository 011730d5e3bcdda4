"""The limits on a connection until a request's headers are whole, of which uvicorn has none."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADERS_DEADLINE_SECONDS = 30.0
MAX_HEADER_BYTES = 2**16


class GuardedConnection(HttpToolsProtocol):
    _deadline: asyncio.TimerHandle
    _header_bytes: int | None = None  # None: no headers are half sent

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(HEADERS_DEADLINE_SECONDS, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # The read in which headers begin is not counted, since it may hold the end of an earlier body.
        if self._header_bytes is not None:
            if self._header_bytes > MAX_HEADER_BYTES:
                return self.send_400_response("The request's headers are too large.")
            self._header_bytes += len(data)
        return super().data_received(data)

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        """Any byte cancels uvicorn's own timer for an idle connection, and none cancels this one."""
        self._deadline.cancel()
        if not self.transport.is_closing():
            seconds = self.timeout_keep_alive + HEADERS_DEADLINE_SECONDS
            self._deadline = self.loop.call_later(seconds, self._close_if_idle)
        super().on_response_complete()

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
