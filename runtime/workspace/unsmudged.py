"""Records the git filters whose files a worktree still holds in the form that git stores.

The record is a file beside the log of the worktree's owner. So it moves with the store, the
owner's descendants can read it, and no sandboxed command can write it.
"""

import os
from collections.abc import Collection
from pathlib import Path

from wakeline.events import disk
from wakeline.runtime.session.log import Session

_FILE = "unsmudged"


def read(session: Session, worktree: Path) -> set[str] | None:
    """Return the filters' names, or None if the worktree has not been examined yet."""
    # A worktree has the name of its owner.
    log = session.path if session.state.terms.worktree else session.store.log_of(worktree.name)
    try:
        return set(os.fsdecode(log.with_name(_FILE).read_bytes()).split()) if log else None
    except FileNotFoundError:
        return None


def write(owner: Session, names: Collection[str]) -> None:
    disk.write_private(owner.path.with_name(_FILE), os.fsencode("\n".join(sorted(names))))


def forget(owner: Session) -> None:
    owner.path.with_name(_FILE).unlink(missing_ok=True)
