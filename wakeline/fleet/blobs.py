"""The names and forms of what the database keeps beside a tree's logs."""

from msgspec import Struct

PROJECT = "project"
POSITION = "git-state"  # Each one replaces the last.
PACKS = "packs/"  # git objects, of snapshots and commits alike
MODES = "modes/"  # the permissions of private files
ATTACHMENTS = "attachments/"
FILES = "files/"  # then SESSION/PATH@OFFSET, since a job's output grows
FOLDERS = ("output", "reviews", "workers")  # of a session, whose files are stored


class Project(Struct, frozen=True):
    """No pack has an object of this commit."""

    url: str
    commit: str
    tree: str


class Head(Struct, frozen=True):
    """What git knows about one worktree."""

    commit: str
    branch: str | None
    index: str | None  # as a tree; None while it has conflicts
    owned: list[str]
    stash: list[tuple[str, str]]


class Position(Struct, frozen=True):
    branches: dict[str, str] = {}  # commits, by their full refs
    heads: dict[str, Head] = {}  # by the id of the worktree's session

    @property
    def commits(self) -> set[str]:
        stashed = (commit for head in self.heads.values() for commit, _ in head.stash)
        return {*self.branches.values(), *(head.commit for head in self.heads.values()), *stashed}

    @property
    def trees(self) -> set[str]:
        return {head.index for head in self.heads.values() if head.index}
