"""Reads server-sent events. Only their data matters, since the model APIs put the type in it."""

from codecs import BOM_UTF8

from wakeline.tools.system.http.client import HttpError

_MAX_EVENT = 64 * 1024 * 1024  # Some servers send a whole file's worth of arguments at once.


class EventReader:
    """It splits bytes and not text, because text also has line breaks such as U+2028."""

    def __init__(self) -> None:
        self._line = bytearray()  # the start of a line whose end has not arrived
        self._data = bytearray()  # the data lines of the current event, each with a newline
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        """Return the data of each event that this chunk completes."""
        events = []
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            self._line += piece
            if not piece.endswith((b"\n", b"\r")):
                break
            line, self._line = self._line.rstrip(b"\r\n").removeprefix(BOM_UTF8), bytearray()
            name, _, value = line.partition(b":")
            if name == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
            elif not line and self._data:
                events.append(self._data[:-1].decode(errors="replace"))
                self._data.clear()
        if len(self._line) + len(self._data) > _MAX_EVENT:
            raise HttpError(f"an event is over the limit of {_MAX_EVENT >> 20} MiB")
        return events
