"""Finds the log that a SESSION argument names, including `here`."""

import os
from collections.abc import Iterator
from pathlib import Path

from wakeline.events.errors import UsageError
from wakeline.events.storage import remote_of
from wakeline.events.store import Store, log_in
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.tools.system.files import workspace_of

HERE = "here"


def find(
    store: Store, session: str | os.PathLike[str], cwd: Path | None = None, home: Path | None = None
) -> Path:
    """`here` is the newest root session of the workspace around `cwd`, or of a worktree of it."""
    if session != HERE:
        return store.find(session if isinstance(session, str) else os.path.abspath(session))
    if log := store.log_of(HERE) or log_in(os.path.abspath(HERE)):  # it really has that name
        return log
    if remote_of(store.root):
        raise UsageError(
            "`here` does not apply to a fleet's sessions, which work on other machines; give an "
            "id, or `last`"
        )
    workspace = workspace_of(cwd or Path.cwd())
    for summary in in_workspace(store, workspace, home):
        return Path(summary.path)
    raise UsageError(
        f"{workspace} has no session yet; `wakeline run` starts one, and `wakeline ls` lists the "
        "sessions of other folders; if this folder was renamed, move a session here with "
        "`wakeline resume SESSION --cwd .`"
    )


def in_workspace(store: Store, workspace: Path, home: Path | None = None) -> Iterator[Summary]:
    """Yield the root sessions of a workspace and of its worktrees, the newest first."""
    for summary in catalog.summaries(store, home):
        if summary.parent is None and workspace in workspaces_of(summary):
            yield summary


def workspaces_of(summary: Summary) -> list[Path]:
    if summary.worktree and summary.repository:
        return [Path(summary.worktree), Path(summary.repository)]
    if summary.cwd is None or "\0" in summary.cwd:
        return []
    return [workspace_of(Path(os.path.realpath(summary.cwd)))]
