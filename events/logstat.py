"""The status of a log, whether it is a file or a session in a database."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeline.events.databases import SessionStat


def stat_log(log: Path | str) -> "os.stat_result | SessionStat":
    """Raises `OSError`, as `os.stat` does."""
    try:
        return os.stat(log)
    except NotADirectoryError:
        from wakeline.events import databases

        return databases.stat(Path(log))


def log_exists(log: Path | str) -> bool:
    try:
        stat_log(log)
    except (OSError, ValueError):
        return False
    return True


def is_in_database(log: Path) -> bool:
    return os.path.isfile(log.parent)
