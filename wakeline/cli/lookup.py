"""Resolves a command's SESSION, and says so when `last` is a session of another folder."""

import os
from pathlib import Path

from wakeline.cli import terminal
from wakeline.events import homes
from wakeline.events.reader import header_of
from wakeline.events.store import Store


def for_writing(root: Path | None, reference: str) -> Path:
    from wakeline.runtime.session import lookup

    log = lookup.find(Store.given(root), reference)
    if reference == "last":
        _name_its_folder(log)
    return log


def for_reading(root: Path | None, reference: str) -> Path:
    """This also looks for an id in the stores of other agents."""
    if reference == "here":
        return for_writing(root, reference)
    log = homes.find(root, reference)
    # The header settles the usual case, in which a long log would otherwise be read twice.
    if reference == "last" and (header := header_of(log)) and not _is_current(header.cwd):
        _name_its_folder(log)
    return log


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
