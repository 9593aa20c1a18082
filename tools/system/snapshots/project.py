"""Reads what the user's own repository knows about a workspace. Nothing here writes to it."""

import os
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import git
from wakeline.tools.system.snapshots.entries import UNSTORED
from wakeline.tools.system.snapshots.repository import is_id


class Commit(NamedTuple):
    tree: str
    objects: Path  # the folder that holds the repository's objects
    submodules: list[str]
    sizes: list[int]  # of its files


def ignore_rules(root: Path) -> bytes:
    """Return the rules that are in no `.gitignore`: the user's global ones, then the clone's."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    names = [_ask(root, "config", "--path", "core.excludesFile") or default]
    if (root / ".git").is_dir():
        names.append(".git/info/exclude")
    elif (root / ".git").exists():
        names.append(_ask(root, "rev-parse", "--git-path", "info/exclude"))
    files = [root / name for name in names if os.path.isfile(root / name)]
    # Git skips a byte order mark only at the start of a file.
    return b"\n".join(file.read_bytes().removeprefix(b"\xef\xbb\xbf") for file in files)


def tracked_but_ignored(root: Path) -> set[str]:
    words = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return set(_ask(root, *words).split("\0")[:-1]) if (root / ".git").exists() else set()


def commit(root: Path, name: str = "HEAD") -> Commit | None:
    """Returns None if the commit cannot be copied, as in a partial clone or with SHA-256 ids."""
    if not (root / ".git").exists():
        return None
    found = _ask(root, "rev-parse", f"{name}^{{tree}}", "--git-path", "objects")
    tree, _, objects = found.partition("\n")
    listing = _ask(root, "ls-tree", "-r", "-z", "--long", tree) if is_id(tree) else ""
    submodules, sizes = [], []
    for row in listing.split("\0")[:-1]:
        facts, _, path = row.partition("\t")
        mode, _, _, size = facts.split()
        if mode == UNSTORED:
            submodules.append(path)
        elif size.isdigit():
            sizes.append(int(size))
        else:
            return None
    return Commit(tree, root / objects, submodules, sizes) if listing else None


def _ask(root: Path, *arguments: str) -> str:
    return git.try_run(root, *arguments).removesuffix("\n")
