"""Tells a long-lived process which logs of a store have changed, at a cost that does not grow with
the store.

A server keeps a file, `.changes`, in the store. While it exists, every writer appends a line to it
when it opens, extends or closes a log. A watch on each session's folder would run out of inotify
watches, and polling each log would keep a core busy.

The lines are hints and not state. Other agents write none, and a full disk loses them, so a reader
also checks the logs themselves from time to time.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.events import disk
from wakeline.events.lock import try_lock

NAME = ".changes"
_LIMIT = 1 << 20  # bytes; the writer that passes it deletes the file, and the server makes another


class Change(NamedTuple):
    log: str
    pid: int  # of the writer
    is_released: bool  # the writer has let go of the lock


def announce(log: Path, *, is_released: bool = False) -> None:
    folder, name = os.path.split(log)
    project, session = os.path.split(folder)
    root, project = os.path.split(project)
    with suppress(OSError):
        fd = os.open(f"{root}/{NAME}", os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            os.write(fd, os.fsencode(f"{os.getpid()} {is_released:d} {project}/{session}/{name}\n"))
            if os.lseek(fd, 0, os.SEEK_CUR) > _LIMIT and os.fstat(fd).st_nlink:
                os.unlink(f"{root}/{NAME}")
        finally:
            os.close(fd)


def is_watched(root: Path) -> bool:
    """Return whether a live process wakes the parked sessions that it hosts in this store."""
    try:
        with disk.open_regular(root / NAME) as file:
            return not try_lock(file.fileno(), fcntl.LOCK_EX)
    except OSError:
        return False


class Changes:
    """Reads the changes that are announced from now on. Each reader has its own position.

    With `wakes`, it makes the file, and `is_watched` holds until it is closed. Without, it leaves
    the store untouched.
    """

    def __init__(self, root: Path, *, wakes: bool = False) -> None:
        self._root, self._path, self._wakes = root, f"{root}/{NAME}", wakes
        self._fd: int | None = None
        self._inode = self._offset = 0
        self._open()

    def take(self) -> list[Change] | None:
        """Return the changes since the last call, or None if some may have been missed."""
        try:
            found = os.stat(self._path)
        except OSError:
            found = None
        if self._fd is None or not found or found.st_ino != self._inode:
            was_open = self._fd is not None
            self._open()
            return None if was_open or self._fd is not None else []
        if found.st_size < self._offset:
            self._offset = found.st_size
            return None
        if found.st_size == self._offset:
            return []
        data = os.pread(self._fd, found.st_size - self._offset, self._offset)
        *lines, unfinished = data.split(b"\n")
        self._offset += len(data) - len(unfinished)
        try:
            return [self._parse(line) for line in dict.fromkeys(lines)]
        except ValueError:
            return None

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _parse(self, line: bytes) -> Change:
        pid, is_released, log = os.fsdecode(line).split(" ", 2)
        if log.count("/") != 2 or "\0" in log or log.startswith("."):
            raise ValueError(log)
        return Change(f"{self._root}/{log}", int(pid), is_released == "1")

    def _open(self) -> None:
        self.close()
        with suppress(OSError):
            if self._wakes:
                disk.make_private_dirs(self._root)
            flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | (os.O_CREAT if self._wakes else 0)
            self._fd = os.open(self._path, flags, 0o600)
            found = os.fstat(self._fd)
            self._inode, self._offset = found.st_ino, found.st_size
            if self._wakes:
                fcntl.flock(self._fd, fcntl.LOCK_SH)
