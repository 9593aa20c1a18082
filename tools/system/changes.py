"""Finds changed files with `git status`, for runs and workers in a workspace without snapshots."""

import os
import stat
from hashlib import file_digest, sha256
from pathlib import Path

from wakeline.events.disk import open_regular
from wakeline.events.vocabulary import Baseline
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt, unspelt


def baseline(workspace: Path) -> Baseline | None:
    """Record the current state of the workspace. Outside git, return None."""
    if not (workspace / ".git").exists():
        return None
    try:
        found = status(workspace, "--ignored=matching")
    except git.GitError:
        return None
    dirty = {spelt(name): _content(workspace / name) for code, name in found if code != "!!"}
    ignored = tuple(spelt(name) for code, name in found if code == "!!")
    return Baseline(git.head(workspace), dirty, ignored=ignored)


def since(before: Baseline, workspace: Path) -> list[str]:
    """Return the files that changed since the baseline.

    A file that was already dirty is included only if it changed again. One that was ignored is not
    included, since an edit of `.gitignore` brings files into view that nobody touched.
    """
    names = {*map(unspelt, before.dirty), *dirty_files(workspace)}
    names.update(committed(workspace, before.head))
    ignored = set(before.ignored or ())

    def has_changed(name: str) -> bool:
        if spelt(name) in before.dirty:
            return before.dirty[spelt(name)] != _content(workspace / name)
        return not any(spelt(str(path)) in ignored for path in (name, *Path(name).parents))

    return sorted(map(spelt, filter(has_changed, names)))


def is_gone(workspace: Path, name: str) -> bool:
    """Return whether git sees the path as deleted.

    That includes a path below a folder that has become a link, wherever the link leads.
    """
    folders = (workspace / folder for folder in Path(name).parents[:-1])
    return not os.path.lexists(workspace / name) or any(map(os.path.islink, folders))


def dirty_files(workspace: Path) -> list[str]:
    return [name for _, name in status(workspace)]


def status(workspace: Path, *options: str) -> list[tuple[str, str]]:
    """Return each path of `git status` with its two-letter code."""
    fixed = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    entries = filter(None, git.status(workspace, *fixed, *options).split("\0"))
    return [(entry[:2], entry[3:].removesuffix("/")) for entry in entries]


def committed(workspace: Path, old: str | None) -> list[str]:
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
