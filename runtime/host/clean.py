"""Removes the worktrees and sandbox temp folders of finished trees. It never removes a log."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from wakeline.events.errors import SessionBusy, WakelineError
from wakeline.events.store import Store
from wakeline.projections import catalog, tree
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace import worktrees
from wakeline.runtime.workspace.commands import SCRATCH

_FINISHED = ("completed", "failed", "cancelled")


class Cleaned(Struct, frozen=True):
    session: str
    path: str
    kept_because: str | None = None


def remove_finished(home: Path) -> Iterator[Cleaned]:
    for log in Store(home / "sessions").logs():
        folder = log.parent
        paths = [
            path for path in (home / "worktrees" / folder.name, folder / SCRATCH) if path.exists()
        ]
        if not paths:
            continue
        try:
            status = catalog.summary_of(log).status  # it would be `running` once the lock is ours
            with Session.open(log, patience=0.1) as session:  # so that nobody resumes it meanwhile
                reason = None if status in _FINISHED else f"its session is {status}"
                if reason is None and tree.has_work(catalog.tree_of(log)):
                    reason = "its session has work left"
                for path in paths:
                    yield Cleaned(folder.name, str(path), reason or _remove(session, path))
        except WakelineError as error:
            reason = "its session is running" if isinstance(error, SessionBusy) else str(error)
            yield from (Cleaned(folder.name, str(path), reason) for path in paths)


def _remove(session: Session, path: Path) -> str | None:
    """Returns why the path was kept, if it was."""
    worktree = session.state.terms.worktree
    try:
        if path.name == SCRATCH:
            _remove_tree(path)
        elif worktree is None or worktree.path != str(path):
            return "its session does not name it"
        elif unsaved := worktrees.unsaved_work(path):
            return unsaved
        else:
            worktrees.remove(session, worktree)
    except (OSError, WakelineError) as error:
        return str(error)
    return None


def _remove_tree(path: Path) -> None:
    for parent, folders, _ in os.walk(path):  # Go, for one, makes its folders read-only
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)
