"""Keeps lines of text in memory, compressed, so that they can be read or written later."""

from collections.abc import Iterator

import zstandard


class Spool:
    def __init__(self, per_frame: int = 64) -> None:
        """Damage to a log that is written from a spool loses one frame of lines."""
        self._per_frame = per_frame
        self._frames: list[bytes] = []
        self._lines: list[bytes] = []
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress

    def add(self, line: bytes) -> None:
        self._lines.append(line)
        if len(self._lines) == self._per_frame:
            self._end_frame()

    def frames(self) -> list[bytes]:
        self._end_frame()
        return self._frames

    def texts(self) -> Iterator[bytes]:
        """Yield the content of each frame: whole lines, each with its newline."""
        return map(zstandard.ZstdDecompressor().decompress, self.frames())

    def lines(self) -> Iterator[bytes]:
        for text in self.texts():
            yield from text.split(b"\n")[:-1]

    def _end_frame(self) -> None:
        if self._lines:
            self._frames.append(self._compress(b"\n".join([*self._lines, b""])))
            self._lines.clear()
