"""Where a session works."""

from pathlib import Path
from typing import NamedTuple


class Workspace(NamedTuple):
    root: Path  # of the repository or worktree that holds `cwd`; outside git, `cwd` itself
    cwd: Path
    project: Path  # the folder whose config applies; for a worktree, the original checkout
    home: Path  # $WAKELINE_HOME
    in_worktree: bool
