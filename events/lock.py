"""One writer for each session: an exclusive `flock` on `session.lock`, as dsh takes it.

The kernel drops the lock when its holder dies, so a lock that is held means a live host.
"""

import fcntl
import os
import time
from pathlib import Path

from wakeline.events.errors import SessionBusy, WakelineError
from wakeline.events.storage import remote_of

LOCK_NAME = "session.lock"
PATIENCE = 1.0  # seconds; status readers hold the lock for a moment when they probe it


class Lock:
    def __init__(self, folder: Path, patience: float = PATIENCE) -> None:
        try:
            self._fd: int | None = os.open(folder / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise WakelineError(f"cannot lock {folder}: {error.strerror}") from None
        deadline = time.monotonic() + patience
        while not try_lock(self._fd, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                self.release()
                raise SessionBusy(
                    f"session {folder.name} is busy: another process is driving it; "
                    "wait for it to end, or stop it"
                )
            time.sleep(0.01)

    def release(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def is_locked(folder: Path) -> bool:
    """Return whether a host holds the session's lock now. This creates no file."""
    if (remote := remote_of(folder)) and (answer := remote.is_locked(folder)) is not None:
        return answer
    try:
        fd = os.open(folder / LOCK_NAME, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        return not try_lock(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
