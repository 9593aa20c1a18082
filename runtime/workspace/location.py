"""Where a session works."""

from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v

GONE = "WORKSPACE_GONE"  # the code of the failure


class WorkspaceGone(Exception):
    """The workspace was moved or deleted under a running session. This ends the turn."""

    @property
    def reason(self) -> v.EndReason:
        return v.EndReason("error", v.Failure(str(self), GONE))


class Workspace(NamedTuple):
    root: Path  # of the repository or worktree that holds `cwd`; outside git, `cwd` itself
    cwd: Path
    project: Path  # the folder whose config applies; for a worktree, the original checkout
    home: Path  # $WAKELINE_HOME
    in_worktree: bool

    @property
    def roots(self) -> tuple[Path, ...]:
        """Its own root and, for a worktree, the checkout that it was made from."""
        return (self.root, self.project) if self.in_worktree else (self.root,)

    def check(self) -> None:
        """Raise `WorkspaceGone`, since a write would otherwise create the old path again."""
        for folder in self.roots:
            if not folder.is_dir():
                raise WorkspaceGone(
                    f"{folder} was moved or deleted; move it back and resume, or go on in its "
                    "new place with `wakeline resume SESSION --cwd DIR`"
                )
