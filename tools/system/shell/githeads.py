"""Follows which branch each worktree of a repository is on, through the commands of a line."""

import os
from pathlib import Path

from wakeline.tools.system import git
from wakeline.tools.system.refs import HEADS
from wakeline.tools.system.shell.facts import Word

DETACHED, UNKNOWN = Word(""), Word("?", literal=False)


class Heads:
    """A folder that is in no worktree of the repository counts as `cwd`, since it is a guess."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._switches: dict[Path, list[Word]] = {}  # by the worktree's root

    def current(self, folder: Path) -> Word:
        root = self._root_of(folder)
        if switches := self._switches.get(root):
            return switches[-1]
        return Word(git.try_run(root, "branch", "--show-current").strip())

    def earlier(self, folder: Path, steps: int) -> Word:
        """Return the branch that `@{-steps}` names."""
        root = self._root_of(folder)
        switches = self._switches.get(root, [])
        if steps < len(switches):
            return switches[-1 - steps]
        name = f"@{{-{steps - len(switches)}}}" if steps > len(switches) else "HEAD"
        ref = git.try_run(root, "rev-parse", "--symbolic-full-name", name).strip()
        return Word(ref.removeprefix(HEADS)) if ref.startswith(HEADS) else DETACHED

    def switch(self, folder: Path, branch: Word) -> None:
        self._switches.setdefault(self._root_of(folder), []).append(branch)

    def add_worktree(self, folder: Path, branch: Word) -> None:
        self._switches[_real(folder)] = [branch]

    def _root_of(self, folder: Path) -> Path:
        root, own = self._nearest_root(folder), self._nearest_root(self._cwd)
        is_ours = root == own or root in self._switches or _common(root) == _common(own)
        return root if is_ours else own

    def _nearest_root(self, folder: Path) -> Path:
        real = _real(folder)
        roots = (
            p for p in (real, *real.parents) if p in self._switches or os.path.exists(p / ".git")
        )
        return next(roots, real)


def _common(root: Path) -> str:
    return git.try_run(root, "rev-parse", "--path-format=absolute", "--git-common-dir")


def _real(folder: Path) -> Path:
    return folder if "\0" in str(folder) else Path(os.path.realpath(folder))
