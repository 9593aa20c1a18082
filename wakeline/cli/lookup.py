"""Resolves a command's SESSION, and says so when `last` is a session of another folder."""

import os
from pathlib import Path

from wakeline.cli import terminal
from wakeline.events import homes
from wakeline.events.reader import header_of, may_hold
from wakeline.events.storage import remote_of
from wakeline.events.store import Store
from wakeline.events.vocabulary import Moved


def for_writing(root: Path | None, reference: str) -> Path:
    from wakeline.runtime.session import lookup

    if root and remote_of(root):
        from wakeline.cli import fleet_sessions

        return fleet_sessions.log_of(root, reference)
    log = lookup.find(Store.given(root), reference)
    if reference == "last":
        _name_its_folder(log)
    return log


def for_reading(root: Path | None, reference: str) -> Path:
    """This also looks for an id in the stores of other agents."""
    if reference == "here" or (root and remote_of(root)):
        return for_writing(root, reference)
    log = homes.find(root, reference)
    if reference == "last" and not _has_always_worked_here(log):
        _name_its_folder(log)
    return log


def _has_always_worked_here(log: Path) -> bool:
    """This settles the usual case, in which a long log would otherwise be decoded twice."""
    header = header_of(log)
    return header is not None and _is_current(header.cwd) and not may_hold(log, Moved.TYPE)


def _name_its_folder(log: Path) -> None:
    from wakeline.projections import catalog

    summary = catalog.summary_of(log)
    if summary.cwd and not _is_current(summary.repository) and not _is_current(summary.cwd):
        folder = f"a worktree of {summary.repository}" if summary.repository else summary.cwd
        terminal.note(
            f"`last` works in {folder}; `here` is the newest session of this workspace", "yellow"
        )


def _is_current(folder: str | None) -> bool:
    try:
        return folder is not None and os.path.samefile(folder, ".")
    except (OSError, ValueError):
        return False
