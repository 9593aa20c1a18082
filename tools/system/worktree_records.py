"""Serialises the git commands that read or write the records of all a repository's worktrees.

Git fails if it reads the record of a worktree that another git is still writing.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from wakeline.events import disk
from wakeline.tools.system import git
from wakeline.tools.system.sandbox.repository import linked_git_folder


def common_folder(repository: Path) -> Path:
    """Return the git folder that all the worktrees share."""
    own = linked_git_folder(repository)
    return own.parent.parent if own else repository / ".git"


@contextmanager
def locked_records(repository: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            stack.enter_context(disk.locked_folder(common_folder(repository)))
        yield


def run_git_locked(repository: Path, *arguments: str) -> str:
    """Deleting a branch needs this too, since git checks that no worktree has it checked out."""
    with locked_records(repository):
        return git.run(repository, *arguments)
