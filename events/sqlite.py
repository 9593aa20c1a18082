"""Reads another program's SQLite database, even while it runs, and leaves its files as they are.

An ordinary read-only connection to a database in WAL mode writes to its `-shm` file, and creates
that and the `-wal` file if they are missing. So the way to open it depends on which of them exist.
"""

import errno
import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeVar

from wakeline.events.disk import open_regular

T = TypeVar("T")
Version = tuple[tuple[int, int, int] | None, ...]

_READERS_BYTES = (510, 0x40000002)  # SQLite's readers lock this many bytes at this offset.
_PATIENCE_SECONDS = 5
# A process loses its locks on a file when any of its threads closes that file.
_one_at_a_time = threading.Lock()


def version_of(path: Path) -> Version:
    """Return the inode, size and modification time of a database, and those of its WAL."""
    return tuple(map(_file_version, (str(path), f"{os.path.realpath(path)}-wal")))


def query(path: Path, ask: Callable[[sqlite3.Connection], T]) -> T:
    """Call `ask` with one consistent state of the database. Any failure is an `OSError`."""
    path, deadline = Path(os.path.realpath(path)), time.monotonic() + _PATIENCE_SECONDS
    while True:
        with _one_at_a_time, open_regular(path) as file:
            before = version_of(path)
            # With the lock held, a program that exits cannot delete its WAL under this reader.
            if _lock(file):
                try:
                    return _ask(path, ask)
                except sqlite3.Error as error:
                    if version_of(path) == before and not _is_passing(error):
                        raise OSError(errno.EIO, str(error), str(path)) from None
        if time.monotonic() > deadline:
            raise OSError(errno.EBUSY, "another program keeps the database locked", str(path))
        time.sleep(0.02)


def _ask(path: Path, ask: Callable[[sqlite3.Connection], T]) -> T:
    version = version_of(path)
    _, wal = version
    is_shared = wal is not None and os.path.exists(f"{path}-shm")
    if is_shared:
        address = f"{path.as_uri()}?mode=ro&readonly_shm=1"
    elif wal and wal[1]:  # Only a WAL with an index can be read, and SQLite would create one.
        address = Path(_copy(path, version).name, "copy").as_uri()
    else:
        address = f"{path.as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True, timeout=0)) as connection:
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("BEGIN")
        answer = ask(connection)
    if not is_shared and version_of(path) != version:
        raise sqlite3.OperationalError("it was written to meanwhile")
    return answer


@lru_cache(maxsize=1)
def _copy(path: Path, version: Version) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="wakeline-")
    for suffix in ("", "-wal"):
        shutil.copyfile(f"{path}{suffix}", f"{folder.name}/copy{suffix}")
    return folder


def _lock(file: BinaryIO) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, *_READERS_BYTES)
    except OSError as error:  # Any other error means a file system without locks.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def _is_passing(error: sqlite3.Error) -> bool:
    """Whether the error comes from a writer that is starting up or recovering."""
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_BUSY", "SQLITE_READONLY_", "SQLITE_PROTOCOL"))


def _file_version(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
