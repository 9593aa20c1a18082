"""Where a session works."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wakeline.events import vocabulary as v

if TYPE_CHECKING:
    from wakeline.runtime.workspace.confinement import Confinement

GONE = "WORKSPACE_GONE"  # the code of the failure


class WorkspaceGone(Exception):
    """The workspace was moved or deleted under a running session. This ends the turn."""

    @property
    def reason(self) -> v.EndReason:
        return v.EndReason("error", v.Failure(str(self), GONE))


class Movable(NamedTuple):
    """A host that keeps a tree's files only while it drives it. The next one restores them."""

    store: Path  # the folder of the logs
    worktrees: Path  # a folder that no other host uses
    project: Path  # It names the project's notes and package cache, since its checkout changes.


class Workspace(NamedTuple):
    root: Path  # of the repository or worktree that holds `cwd`; outside git, `cwd` itself
    cwd: Path
    project: Path  # the folder whose config applies; for a worktree, the original checkout
    home: Path  # $WAKELINE_HOME
    in_worktree: bool
    movable: Movable | None = None
    confinement: "Confinement | None" = None  # on a fleet's worker

    @property
    def lasting_project(self) -> Path:
        return self.movable.project if self.movable else self.project

    @property
    def roots(self) -> tuple[Path, ...]:
        """Its own root and, for a worktree, the checkout that it was made from."""
        return (self.root, self.project) if self.in_worktree else (self.root,)

    def check(self) -> None:
        """Raise `WorkspaceGone`, since a write would otherwise create the old path again."""
        for folder in self.roots:
            if not folder.is_dir():
                raise WorkspaceGone(
                    f"{folder} was moved or deleted; move it back and resume, or continue in its "
                    "new place with `wakeline resume SESSION --cwd DIR`"
                )
