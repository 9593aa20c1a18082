"""File helpers. Writes are private and durable, and reads never block."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader, FileIO
from pathlib import Path

# File systems that have no F_FULLFSYNC, such as SMB and WebDAV, answer with one of these.
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENOSYS)
_BUFFER = 1 << 16  # The usual 4 kB is less than many lines of a log.


def sync_data(fd: int) -> None:
    """Make a file's content survive a power cut."""
    if not _sync_fully(fd):
        getattr(os, "fdatasync", os.fsync)(fd)


def _sync_fully(fd: int) -> bool:
    """Use F_FULLFSYNC, and return False where there is none.

    On macOS, `fsync` leaves the data in the drive's own cache.
    """
    command = getattr(fcntl, "F_FULLFSYNC", None)
    if command is None:
        return False
    try:
        fcntl.fcntl(fd, command)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return False
    return True


def make_private_dirs(path: Path) -> None:
    """Like `mkdir -p`, but each new folder is 0700 and survives a power cut."""
    if path.is_dir():
        return
    make_private_dirs(path.parent)
    with suppress(FileExistsError):
        path.mkdir(0o700)
    sync_dir(path.parent)


def sync_dir(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _sync_fully(fd):
            os.fsync(fd)
    finally:
        os.close(fd)


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def write_private(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Write a file atomically, with mode 0600."""
    write_atomically(path, data, 0o600)


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".wakeline-{os.urandom(6).hex()}.tmp")


def remove_temporaries(folder: Path) -> None:
    """Remove what atomic writes have left in a folder, because their process was killed."""
    for leftover in folder.glob(".wakeline-*.tmp"):
        leftover.unlink(missing_ok=True)


def write_atomically(
    path: Path, data: bytes | Iterable[bytes], mode: int, like: os.stat_result | None = None
) -> None:
    """Replace a file atomically and sync it. With `like`, it gets that file's owner and mode."""
    temporary = temporary_beside(path)
    fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        for piece in [data] if isinstance(data, bytes) else data:
            write_all(fd, piece)
        if like:
            with suppress(PermissionError):
                os.fchown(fd, like.st_uid, like.st_gid)
            os.fchmod(fd, stat.S_IMODE(like.st_mode))
        sync_data(fd)
        temporary.replace(path)
    finally:
        os.close(fd)
        temporary.unlink(missing_ok=True)
    sync_dir(path.parent)


@contextmanager
def locked_beside(path: Path, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold an `flock` on a `.lock` file beside `path`, which need not exist.

    Each use opens the file again, so the lock also holds between threads.
    """
    make_private_dirs(path.parent)
    with FileIO(os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)) as file:
        fcntl.flock(file, kind)
        yield


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Hold an exclusive `flock` on a folder itself. This creates no file."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def open_regular(path: Path | str) -> BufferedReader:
    """Open for reading. A pipe or a device is refused, since it could block for ever."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    mode = os.fstat(fd).st_mode
    if stat.S_ISREG(mode):
        return BufferedReader(FileIO(fd), _BUFFER)
    os.close(fd)
    raise not_regular(mode, path)


def not_regular(mode: int, path: Path | str) -> OSError:
    if stat.S_ISDIR(mode):
        return OSError(errno.EISDIR, "Is a directory", str(path))
    return OSError(errno.EINVAL, "Not a regular file", str(path))
