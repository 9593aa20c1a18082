"""What Tab offers beyond the commands, flags, choices and paths that typer completes itself."""

import os
import re
from contextlib import suppress
from typing import get_args

from typer import Context

_MOST_SESSIONS = 20


def is_completing() -> bool:
    """Whether the shell started this process to complete a word, which typer's script signals."""
    return bool(os.environ.get("_WAKELINE_COMPLETE"))


def sessions(context: Context, incomplete: str) -> list[str]:
    """Return `here`, `last` and the newest matching ids. No log is opened, which keeps it quick."""
    from wakeline.events.store import Store, name_of

    found = []
    for log in Store(context.params.get("root")).names():
        name = name_of(log)
        if not name.startswith(incomplete):  # `ls` shows ids without their common prefix.
            name = name.removeprefix("session-")
        # The shell inserts a name without quoting it, so only plain names are offered.
        if name.startswith(incomplete) and re.fullmatch(r"[\w.-]+", name):
            with suppress(OSError):
                found.append((os.path.getmtime(log), name))
    return ["here", "last", *(name for _, name in sorted(found, reverse=True)[:_MOST_SESSIONS])]


def statuses() -> list[str]:
    from wakeline.projections.status import Status

    return list(get_args(Status))
