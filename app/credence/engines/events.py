"""Server-sent events, parsed from bytes so that U+2028 and its kin stay text."""


class EventParser:
    """Fed bytes split anywhere, it gives the data of each event that they complete."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, received: bytes) -> list[bytes]:
        self._partial.append(received)
        if b"\n" not in received:
            return []
        *lines, rest = b"".join(self._partial).split(b"\n")
        self._partial = [rest]
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" ").removesuffix(b"\r"))
            elif line in (b"", b"\r") and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        return events
