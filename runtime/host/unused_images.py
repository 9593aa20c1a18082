"""Finds the stored images that no log refers to."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from wakeline.events import attachments
from wakeline.events.errors import WakelineError
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.reader import Reader
from wakeline.events.store import Store

_GRACE = 3600  # seconds; an image is stored before the event that names it


def find(store: Store, before: float, without: Collection[str]) -> list[Path]:
    """Return those that were stored before a time. Logs in the folders `without` do not count.

    Raises `WakelineError` if a log cannot be read, since it could refer to any of them.
    """
    stored = attachments.folder_of(store).glob("??/" + "?" * 64)
    unused = {path.name: path for path in stored if _is_old(path, before)}
    ids = re.compile(attachments.ID.encode())
    for log in (log for log in store.logs() if unused and str(log.parent) not in without):
        for record in Reader(log, live=is_locked(log.parent)):
            if not isinstance(record, Damage):
                for digest in ids.findall(record.line):
                    unused.pop(digest.decode(), None)
            elif record.code != "torn-tail":
                raise WakelineError(f"{log} is damaged, and may refer to any of them")
    return list(unused.values())


def remove(paths: list[Path], before: float) -> None:
    for path in paths:
        if _is_old(path, before):  # A session may have stored it again since it was found.
            path.unlink(missing_ok=True)


def _is_old(path: Path, before: float) -> bool:
    with suppress(OSError):
        return path.lstat().st_mtime < min(before, time.time() - _GRACE)
    return False
