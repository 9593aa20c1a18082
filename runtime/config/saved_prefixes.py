"""Keeps the command prefixes that a person has allowed for a project, one rule to a line.

The file is in wakeline's home, where neither a repository nor a sandboxed command can write. It
is read for each command, so a change holds at once in every session.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import webencodings

from wakeline.events import disk
from wakeline.events.errors import UsageError, WakelineError
from wakeline.runtime.config import prefixes, yamlfile
from wakeline.tools.system.sandbox.repository import linked_git_folder


class Saved(NamedTuple):
    rules: list[str]
    troubles: list[str]  # What cannot be read allows nothing.


class SavedPrefixes:
    def __init__(self, home: Path, project: Path) -> None:
        self.project = _main_checkout(project)
        key = sha256(os.fsencode(self.project)).hexdigest()[:32]
        name = re.sub(r"\W+", "-", self.project.name)[:40]
        self.path = home / "permissions" / f"{name}-{key}.txt"

    def read(self) -> Saved:
        try:
            lines = self._lines()
        except UsageError as error:
            return Saved([], [f"no saved prefix counts: {error}"])
        rules, troubles = [], []
        for number, line in enumerate(lines, 1):
            try:
                if line and not line.startswith("#"):
                    rules.append(prefixes.spell(prefixes.parse(line)))
            except ValueError as error:
                troubles.append(f"{self.path}, line {number} is left out: {error}")
        return Saved(list(dict.fromkeys(rules)), troubles)

    def add(self, rules: Sequence[str]) -> None:
        with self._editing() as lines:
            lines += [rule for rule in rules if not any(_is_same(rule, line) for line in lines)]

    def remove(self, rule: str) -> bool:
        """Return whether the rule was saved."""
        if not any(_is_same(rule, line) for line in self._lines()):
            return False
        with self._editing() as lines:
            lines[:] = [line for line in lines if not _is_same(rule, line)]
        return True

    def _lines(self) -> list[str]:
        if not os.path.lexists(self.path):
            return []
        text, _ = webencodings.decode(yamlfile.read(self.path), "utf-8")
        return [line.strip() for line in text.splitlines()]

    @contextmanager
    def _editing(self) -> Iterator[list[str]]:
        """The folder is locked, since several sessions may save at the same time."""
        try:
            disk.make_private_dirs(self.path.parent)
            with disk.locked_folder(self.path.parent):
                lines = self._lines() or [f"# Commands that are allowed in {str(self.project)!r}"]
                yield lines
                disk.write_private(self.path, "".join(f"{line}\n" for line in lines).encode())
        except OSError as error:
            raise WakelineError(f"cannot write {self.path}: {error.strerror}") from None


def _main_checkout(project: Path) -> Path:
    """All the worktrees of a repository are one project."""
    if (own := linked_git_folder(project)) is None:
        return project
    common = own.parent.parent
    return common.parent if common.name == ".git" else common


def _is_same(rule: str, line: str) -> bool:
    try:
        return prefixes.parse(rule) == prefixes.parse(line)
    except ValueError:
        return False
