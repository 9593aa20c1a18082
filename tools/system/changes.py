"""Finds the files that changed in a repository, by comparing `git status` and file content."""

import os
import stat
import time
from hashlib import file_digest, sha256
from pathlib import Path

from wakeline.events.disk import open_regular
from wakeline.events.vocabulary import Baseline
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt, unspelt

_CLOCK_SLACK_MS = 20  # file times are coarser than the clock


def baseline(workspace: Path) -> Baseline | None:
    """Record the current state of the workspace. Outside git, return None."""
    now = time.time_ns() // 1_000_000
    if not (workspace / ".git").exists():
        return None
    try:
        dirty = {spelt(name): _content(workspace / name) for name in dirty_files(workspace)}
    except git.GitError:
        return None
    return Baseline(git.head(workspace), dirty, now)


def since(before: Baseline, workspace: Path) -> list[str]:
    """Return the files that changed since the baseline.

    Deleted files and both names of a rename are included. A file that was already dirty is included
    only if it changed again.
    """
    names = {*map(unspelt, before.dirty), *dirty_files(workspace)}
    names.update(_committed(workspace, before.head))
    changed = {name for name in names if _has_changed(before, workspace, name)}
    # The files of a renamed folder keep their times: only the folder's own shows the move.
    gone = {Path(name).name for name in changed if is_gone(workspace, name)}
    changed |= {
        name
        for name in names
        if Path(name).name in gone
        and spelt(name) not in before.dirty
        and any(_is_newer(workspace / folder, before) for folder in Path(name).parents[:-1])
    }
    return sorted(map(spelt, changed))


def is_gone(workspace: Path, name: str) -> bool:
    """Return whether git sees the path as deleted.

    That includes a path below a folder that has become a link, wherever the link leads.
    """
    folders = (workspace / folder for folder in Path(name).parents[:-1])
    return not os.path.lexists(workspace / name) or any(map(os.path.islink, folders))


def _has_changed(before: Baseline, workspace: Path, name: str) -> bool:
    path = workspace / name
    if spelt(name) in before.dirty:
        return before.dirty[spelt(name)] != _content(path)
    # An edit of .gitignore brings files into view that nobody touched.
    return os.path.isdir(path) or _is_newer(path, before) or is_gone(workspace, name)


def _is_newer(path: Path, before: Baseline) -> bool:
    try:
        return path.lstat().st_ctime * 1000 >= before.time - _CLOCK_SLACK_MS
    except OSError:
        return True


def dirty_files(workspace: Path) -> list[str]:
    entries = git.status(workspace, "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return [entry[3:].removesuffix("/") for entry in entries.split("\0") if entry]


def _committed(workspace: Path, old: str | None) -> list[str]:
    new = git.head(workspace)
    if new is None or new == old:
        return []
    listing = ("diff-tree", "--no-renames", old, new) if old else ("ls-tree", new)
    return git.run(workspace, listing[0], "-r", "-z", "--name-only", *listing[1:]).split("\0")[:-1]


def _content(path: Path) -> str:
    """Return a digest of everything that git would store for a path."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return "link:" + sha256(os.fsencode(os.readlink(path))).hexdigest()[:32]
        with open_regular(path) as file:
            digest = file_digest(file, "sha256").hexdigest()[:32]
        return f"exec:{digest}" if mode & stat.S_IXUSR else digest
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    except OSError:
        return "unreadable"
