"""Reads and restores the branches of a hosting's repository, and the state of its worktrees."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeline.fleet.blobs import Head, Position
from wakeline.runtime.workspace import worktrees
from wakeline.tools.system import git, refs
from wakeline.tools.system.sandbox.repository import linked_git_folder
from wakeline.tools.system.worktree_records import run_git_locked


def stamp(checkout: Path) -> object:
    """This changes whenever the position may have, and it takes no process."""
    found, git_folder = [], checkout / ".git"
    for top in ("refs/heads", "reftable", "worktrees"):
        for folder, folders, names in os.walk(git_folder / top):
            if "gitdir" in names:
                folders[:] = set(folders) & {"refs", "reftable"}
            for name in names:
                with suppress(OSError):
                    status = os.lstat(path := f"{folder}/{name}")
                    found.append((path, status.st_ino, status.st_mtime_ns, status.st_size))
    return sorted(found)


def read(checkout: Path) -> Position:
    listing = git.run(checkout, "for-each-ref", "--format=%(refname) %(objectname)", refs.HEADS)
    branches = dict(row.split(" ") for row in listing.split("\n")[:-1])
    heads = {}
    listing = run_git_locked(checkout, "worktree", "list", "--porcelain")
    for name, commit, branch in re.findall(r"worktree (.+)\nHEAD (\w+)\n(?:branch (.+))?", listing):
        path = Path(name)
        if path.parent == checkout.parent and (own := linked_git_folder(path)) and int(commit, 16):
            has_stash = (own / refs.PRIVATE).is_dir() or (own / "reftable").is_dir()
            stash = worktrees.stash_of(path) if has_stash else []
            owned = sorted(refs.owned(own))
            heads[path.name] = Head(commit, branch or None, _index(path, own), owned, stash)
    return Position(branches, heads)


def _index(path: Path, git_folder: Path) -> str | None:
    """Git works on a copy, so that a command which runs meanwhile never finds the index locked."""
    with TemporaryDirectory() as scratch, suppress(git.GitError, OSError):
        shutil.copy2(git_folder / "index", copy := Path(scratch, "index"))
        return git.run_on_files(path, "write-tree", index=copy).strip()
    return None


def restore_branches(checkout: Path, position: Position) -> None:
    feed = "".join(f"update {ref}\0{commit}\0\0" for ref, commit in position.branches.items())
    git.run(checkout, "update-ref", "-z", "--stdin", feed=feed)


def restore_head(path: Path, head: Head) -> None:
    """No file of the worktree is changed."""
    if head.branch:
        git.run(path, "symbolic-ref", "--", "HEAD", head.branch)
    else:
        git.run(path, "update-ref", "--no-deref", "--", "HEAD", head.commit)
    git.run_on_files(path, "read-tree", "--reset", "--", head.index or head.commit)
    worktrees.add_to_stash(path, head.stash)
    if own := linked_git_folder(path):
        refs.claim(own, head.owned)
