"""Saves a worker's output whole as evidence, reads it by line, and clips it for the model."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from wakeline.events import disk, jsontext, secrets
from wakeline.tools.system.clipper import KEPT_LIMIT

_LONGEST_LINE = 16 * 1024 * 1024
_MARGIN = 8192  # This much extra text is kept, so that a secret is masked before it is cut.
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)


def plain(text: str) -> str:
    """Remove colours, cursor movements and carriage returns."""
    return re.sub(r"\r+\n?", "\n", _ESCAPES.sub("", jsontext.well_formed(text)))


class Capture:
    """Saves a terminal's bytes, and passes on each line that is not blank."""

    def __init__(self, path: Path, on_line: Callable[[str], None]) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._on_line = on_line
        self._rest = bytearray()
        self._size = 0

    def write(self, data: bytes) -> None:
        if self._size < KEPT_LIMIT:
            with suppress(OSError):  # a full disk must not cost the report as well
                disk.write_all(self._fd, data)
        self._size += len(data)
        *lines, tail = data.split(b"\n")  # never splitlines(): U+2028 is text
        for line in lines:
            self._rest += line
            self._flush()
        self._rest += tail
        if len(self._rest) > _LONGEST_LINE:
            self._flush()

    def close(self) -> None:
        self._flush()
        os.close(self._fd)

    def _flush(self) -> None:
        line = plain(self._rest.decode(errors="replace")).strip("\n")
        self._rest.clear()
        if line.strip():
            self._on_line(line)


class Account:
    """Keeps the head and the tail of what a worker said and did, in constant memory."""

    def __init__(self, limit: int, keys: Collection[str], of_files: secrets.Masker) -> None:
        self._limit = limit
        self._of_files = of_files  # It knows the secrets of the workspace's .env files.
        # A server may echo a key that it rejects.
        self._keys = [key for key in keys if len(key) >= 8]
        self._head = self._tail = ""
        self._size = 0

    def say(self, text: str) -> None:
        if text := plain(text).rstrip():
            room = self._limit + _MARGIN
            self._size += len(text) + 1
            self._head += f"{text}\n"[: room - len(self._head)]
            self._tail += f"{text}\n"
            if len(self._tail) > 2 * room:
                self._tail = self._tail[-room:]

    def masked(self, text: str) -> str:
        text = plain(text)
        for key in self._keys:
            text = text.replace(key, "[secret]")
        return secrets.mask(self._of_files.mask(text))

    def text(self) -> str:
        head, tail = self.masked(self._head), self.masked(self._tail).rstrip()
        if self._size == len(self._tail) and len(tail) <= self._limit:
            return tail
        gap = f"\n[... about {self._size - self._limit} characters left out ...]\n"
        room = self._limit - len(gap)
        return head[: room // 3] + gap + tail[room // 3 - room :]
