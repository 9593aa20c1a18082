"""Reads the state of a workspace's checkout: its commit, its branch and its uncommitted files."""

import os
from pathlib import Path
from typing import NamedTuple

from wakeline.events import disk
from wakeline.events.vocabulary import Checkout
from wakeline.tools.system import git
from wakeline.tools.system.refs import HEADS
from wakeline.tools.system.sandbox.repository import linked_git_folder

_KINDS = {"A": "added", "D": "deleted"}
_IN_REFTABLE = ".invalid"  # The file HEAD names this branch if the real one is stored elsewhere.


class GitStatus(NamedTuple):
    commit: str | None  # None before the first commit
    branch: str | None  # None if HEAD is detached
    files: dict[str, str]  # the kind of each uncommitted change, by its path from the root

    @property
    def event(self) -> Checkout | None:
        """It records which commit a session began on, so that it can be run again from there."""
        return Checkout(self.commit, self.branch, bool(self.files)) if self.commit else None


def observe(workspace: Path) -> GitStatus | None:
    """Run `git status`. Returns None outside git, or if git fails."""
    if not (workspace / ".git").exists():
        return None
    try:
        output = git.status(workspace, "--porcelain=v2", "--branch", "--no-renames", "-z")
    except git.GitError:
        return None
    entries = output.split("\0")[:-1]
    facts = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# "))
    files = dict(_change(entry) for entry in entries if entry[0] in "1u?")
    if files.get(".wakeline/") == "untracked":
        del files[".wakeline/"]
    commit, branch = facts.get("branch.oid", "(initial)"), facts.get("branch.head", "(detached)")
    return GitStatus(
        None if commit == "(initial)" else commit, None if branch == "(detached)" else branch, files
    )


def current_branch(workspace: Path) -> str | None:
    """Read the branch without running git. Raises `LookupError` if the file HEAD does not tell."""
    folder = linked_git_folder(workspace) or workspace / ".git"
    try:
        with disk.open_regular(folder / "HEAD") as file:
            head = os.fsdecode(file.read(4096)).removesuffix("\n")
    except OSError as error:
        raise LookupError(error) from None
    _, is_on_branch, branch = head.partition(f"ref: {HEADS}")
    if branch == _IN_REFTABLE:
        raise LookupError(head)
    return branch if is_on_branch else None


def _change(entry: str) -> tuple[str, str]:
    """The type of an entry decides how many fields come before its path."""
    if entry[0] == "?":
        return entry[2:], "untracked"
    if entry[0] == "u":
        return entry.split(" ", 10)[-1], "in conflict"
    staged, unstaged = entry[2], entry[3]
    kind = _KINDS.get(unstaged) or _KINDS.get(staged, "modified")
    return entry.split(" ", 8)[-1], f"{kind}, staged" if unstaged == "." else kind
