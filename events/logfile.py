"""The file under a writer. It appends whole frames, and notices when the file is taken away."""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from time import time_ns

from wakeline.events import disk
from wakeline.events.errors import LogLost
from wakeline.events.vocabulary import Event


class LogFile:
    """The `Storage` of a local log.

    It keeps the compressed log in memory, because a truncated file cannot be read back.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode = 0
        self._intact = bytearray()
        self._is_torn = False
        self._fd: int | None = None
        self._loss: tuple[str, Path] | None = None  # what happened, and where the log is kept

    @property
    def length(self) -> int:
        return len(self._intact)

    @property
    def digest(self) -> bytes:
        return sha256(self._intact).digest()

    def create(self, data: bytes, events: Sequence[Event]) -> None:
        if self._path.exists():
            raise FileExistsError
        disk.write_private(self._path, data)
        self.open()

    def fetch(self) -> None:
        """The file is the log itself, so there is nothing to fetch."""

    def open(self, length: int = -1) -> None:
        with disk.open_regular(self._path) as file:
            self._inode = os.fstat(file.fileno()).st_ino
            self._intact = bytearray(file.read(length))
        self._is_torn = length >= 0

    def append(self, data: bytes, events: Sequence[Event]) -> None:
        """Write and sync. After an `OSError`, the file is as it was before.

        `LogLost` means that another program has deleted, replaced or truncated the file. The whole
        log, with `data`, has then been saved again, and every later call does the same.
        """
        self._loss = self._loss or self._find_loss(self.length)
        if not self._loss and (data or self._is_torn):
            self._write(data)
            self._loss = self._find_loss(self.length + len(data), data)
        self._intact += data
        if self._loss:
            raise self._rescue(*self._loss)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _write(self, data: bytes) -> None:
        if self._fd is None:
            self._set_torn_bytes_aside()
            self._fd = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        try:
            disk.write_all(self._fd, data)
            disk.sync_data(self._fd)
        except OSError:
            with suppress(OSError):  # If even this fails, the next write finds the stray bytes.
                os.ftruncate(self._fd, self.length)
                disk.sync_data(self._fd)
            self.close()
            raise
        self._is_torn = False

    def _set_torn_bytes_aside(self) -> None:
        with self._path.open("r+b") as file:
            file.seek(self.length)
            if torn := file.read():
                disk.write_private(self._path.with_name(f"torn-{self.length}-{_now()}"), torn)
                file.truncate(self.length)

    def _find_loss(self, size: int, written: bytes = b"") -> tuple[str, Path] | None:
        try:
            found = self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return "deleted or moved", self._path
        if found.st_ino != self._inode:
            cause = "replaced"
        elif found.st_size < size:
            cause = "truncated"
        elif found.st_size > size and self._fd is not None:  # Otherwise that is a torn frame.
            cause = "written to"
        else:
            return None
        # The other file is overwritten only if the log holds all of its bytes.
        with suppress(OSError), disk.open_regular(self._path) as file:
            if (self._intact + written).startswith(file.read(size + 1)):
                return cause, self._path
        return cause, self._path.with_name(f"rescued-{_now()}.jsonl.zstd")

    def _rescue(self, cause: str, target: Path) -> LogLost:
        self.close()
        try:
            disk.make_private_dirs(target.parent)
            disk.write_private(target, bytes(self._intact))
        except OSError as error:
            outcome = f"it could not be saved again ({error.strerror})"
        else:
            outcome = f"all of it is in {target}; to continue, move that file back and resume"
            if target == self._path:
                outcome = "all of it has been written there again, so you can resume it"
        loss = f"the log {self._path} was {cause} by another program"
        return LogLost(f"{loss}, so the session stopped; {outcome}")


def _now() -> int:
    return time_ns() // 1_000_000
