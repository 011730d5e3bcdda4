"""The limits on how much a JSON body holds, which its parsing and its memory depend on."""

from credence.errors import RequestError

MAX_VALUES = 200_000  # keys count too
_SLOW_BYTES_A_VALUE = 16  # of digits and backslashes, which take longest to parse
# An array or an object takes up to 200 bytes of memory, and two or three of the body.
FREE_CONTAINERS, BYTES_A_CONTAINER = 10_000, 16


class ValueCounter:
    """Fed a body in parts, it refuses one that holds too much, without parsing it."""

    def __init__(self) -> None:
        self._bytes = self._containers = self._separators = self._slow_bytes = 0
        self._in_string = False
        self._open_escape = b""

    def feed(self, part: bytes) -> None:
        self._bytes += len(part)
        plain = (self._open_escape + part).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._open_escape = b"\\" if plain.endswith(b"\\") else b""
        pieces = plain.split(b'"')
        syntax = b"".join(pieces[self._in_string :: 2])
        self._in_string ^= len(pieces) % 2 == 0
        self._containers += syntax.count(b"[") + syntax.count(b"{")
        self._separators += syntax.count(b",") + syntax.count(b":")
        self._slow_bytes += len(syntax) - len(syntax.translate(None, b"0123456789")) + part.count(b"\\")
        if self._containers + self._separators + self._slow_bytes // _SLOW_BYTES_A_VALUE > MAX_VALUES:
            raise RequestError(
                f"The request body holds over {MAX_VALUES:,} JSON keys and values.", status=413
            )

    def flush(self) -> None:
        if self._containers > FREE_CONTAINERS + self._bytes // BYTES_A_CONTAINER:
            raise RequestError(
                f"The request body holds over {FREE_CONTAINERS:,} arrays and objects, plus one for each "
                f"{BYTES_A_CONTAINER} bytes.",
                status=413,
            )
