"""Tells a session's own branches from the user's refs, which all worktrees of a repository share.

A worktree owns the branch that it was made with and those that its commands created. Their names
are in a file in its git folder, which the sandbox keeps read-only.
"""

import os
from collections.abc import Collection
from pathlib import Path

from wakeline.events import disk

OWNED = "wakeline-branches"
HEADS, TAGS = "refs/heads/", "refs/tags/"
PRIVATE = "refs/worktree"  # Git keeps these refs for each worktree alone.


def owned(git_folder: Path) -> set[str]:
    """Return the full names of the branches that a worktree owns."""
    try:
        return set(os.fsdecode((git_folder / OWNED).read_bytes()).splitlines())
    except OSError:
        return set()


def claim(git_folder: Path, names: Collection[str]) -> None:
    if not (known := owned(git_folder)).issuperset(names):
        lines = (os.fsencode(f"{name}\n") for name in sorted({*known, *names}))
        disk.write_private(git_folder / OWNED, b"".join(lines))
