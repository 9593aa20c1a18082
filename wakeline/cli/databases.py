"""Lets `--root` name a fleet's database. The command then works on its mirror, as on any store."""

import os
import re
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wakeline.cli import terminal
from wakeline.events.errors import UsageError, WakelineError, describe
from wakeline.events.storage import remote_of
from wakeline.events.store import home

_PATIENCE = 1.0  # seconds that a command waits for a server that does not answer
_POLL = 0.1  # seconds between two pulls of a command that stays up


def open_mirror(url: str) -> Path:
    """Return the store of a database's mirror, once it is up to date."""
    if not url.strip().startswith(("postgresql://", "postgres://")):
        raise UsageError("--root takes a folder, or a URL that starts with postgresql://")
    from wakeline.replay.export.extras import from_extra

    with from_extra("fleet", "a fleet's database"):
        from wakeline.events.postgres import Database
        from wakeline.fleet.downloads import Downloads

    database = Database(url, home(), patience=_PATIENCE)
    database.files = Downloads(database)
    try:
        database.pull()
    except BaseException:
        database.close()
        raise
    return database.store.root


@contextmanager
def kept_current(root: Path | None) -> Iterator[None]:
    """If `root` is a mirror, continue pulling while the block runs, through any outage."""
    if not (root and (remote := remote_of(root))):
        yield
        return
    is_over = threading.Event()

    def pull() -> None:
        was_failing = False
        while not is_over.wait(_POLL):
            try:
                remote.pull()
            except (WakelineError, OSError) as error:
                if not (was_failing or is_over.is_set()):
                    terminal.note(f"{describe(error)}; trying again", "yellow")
                was_failing = True
            else:
                was_failing = False

    threading.Thread(target=pull, name="pull", daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def root_flag(path: Path) -> str | None:
    """Return what a hint's command needs to reach the database that `path` mirrors.

    That is nothing for a local path, and None if the flag would show a password.
    """
    if remote_of(path) is None:
        return ""
    from wakeline.events.postgres import database_of

    database = database_of(path)
    assert database is not None
    for name, value in os.environ.items():
        if database.address.is_written_as(value) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            return f' --root "${name}"'
    return None if database.address.has_password else f" --root {shlex.quote(str(database))}"
