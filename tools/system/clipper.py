"""Clips long output to its head and tail for the model. The whole is saved beside the log."""

import codecs
import os
from pathlib import Path

from wakeline.events import disk

LIMIT = 30_000  # bytes that the model gets
KEPT_LIMIT = 256 * 1024 * 1024  # so that `yes` cannot fill the disk that holds the log
_HEAD = LIMIT // 3
_TAIL = LIMIT - _HEAD  # the end of a build or a test run says the most


class Clipper:
    """Takes output of any length in constant memory."""

    def __init__(self, path: Path, kept_limit: int = KEPT_LIMIT) -> None:
        self._kept_limit = kept_limit
        self._path = path  # made only if the output is long
        self._head = b""
        self._tail = bytearray()
        self._size = 0
        self._kept = 0  # bytes in the file

    def write(self, data: bytes) -> None:
        unbroken = self._kept == self._size
        self._size += len(data)
        self._tail += data
        if self._size <= LIMIT:
            return
        if not self._head:
            self._head = bytes(self._tail[:_HEAD])
            self._keep(bytes(self._tail))
        elif unbroken and self._kept < self._kept_limit:
            self._keep(data)
        del self._tail[:-_TAIL]

    def clip(self, text: str) -> str:
        """Clip output that is already complete."""
        self.write(text.encode(errors="replace"))
        return self.text()

    def text(self) -> str:
        if not self._head:
            return self._tail.decode(errors="replace")
        # Both cuts may fall inside a character, and half of one is dropped.
        head = codecs.getincrementaldecoder("utf-8")("replace").decode(self._head)
        tail = self._tail.lstrip(bytes(range(0x80, 0xC0))).decode(errors="replace")
        if self._kept == self._size:
            where = f"the whole output is in {self._path}"
        elif self._kept:
            where = f"the first {self._kept} bytes are in {self._path}"
        else:
            where = "they could not be saved"
        return f"{head}\n[... {self._size - LIMIT} bytes left out; {where} ...]\n{tail}"

    def _keep(self, data: bytes) -> None:
        try:
            disk.make_private_dirs(self._path.parent)
            fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                disk.write_all(fd, data)
            finally:
                os.close(fd)
        except OSError:
            return  # `text` says how much was kept
        self._kept += len(data)
