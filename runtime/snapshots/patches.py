"""Diffs between snapshots, as git prints them. A protected or hidden file is only named."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.runtime.policy.protection import Protection
from wakeline.runtime.snapshots.history import Member
from wakeline.tools.system.files import spelt
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox import secrets
from wakeline.tools.system.snapshots.entries import Delta
from wakeline.tools.system.snapshots.merging import Edit
from wakeline.tools.system.snapshots.repository import EMPTY_TREE, Repository

SECRET = "it is protected or hidden, so its content is not shown"
UNSTORED = "it was too large, unreadable or ignored, so its content was not stored"


class ChangedFile(Struct, kw_only=True):
    path: str
    status: v.FileStatus
    added: int = 0  # lines; 0 if the diff does not show them
    removed: int = 0
    workspace: str
    certain: bool  # If not, it changed while a command ran, so perhaps by the user's hand.
    not_shown: str | None = None  # why the diff only names it


def secret_test(members: Iterable[Member], root: Path) -> Callable[[str], bool]:
    """A file is secret if any of the sessions protected or hid it at any time."""
    records = [member.snapshots for member in members]
    globs = [glob for record in records for glob in record.protected]
    hidden = HiddenPaths([name for record in records for name in record.hidden], [root])
    logins = secrets.hidden_paths(os.environ, with_credentials=False)
    protection = Protection(
        root, root, root, globs, logins=[p for p in logins if root in p.parents]
    )

    def is_secret(name: str) -> bool:
        path = f"{root}/{name}"
        # The gate protects `prod.env` only while it exists, but a diff also shows deleted files.
        return protection.is_secret(path) or hidden.covers(path) or name.lower().endswith(".env")

    return is_secret


def why_not_shown(name: str, delta: Delta, is_secret: Callable[[str], bool]) -> str | None:
    return SECRET if is_secret(name) else None if delta.is_stored else UNSTORED


def patch(repository: Repository, base: str, tree: str, *pathspecs: str) -> str:
    output = repository.git("diff-tree", "-r", "-p", base, tree, "--", *pathspecs)
    return output.decode(errors="replace")


def named_only(name: str, status: str, why: str) -> str:
    return f"{spelt(name)} was {status}; {why}\n"


def patch_of_edits(
    scratch: Repository, edits: Sequence[tuple[str, Edit]], files: Mapping[str, ChangedFile]
) -> str:
    """Return the diff of one edit for each name, and add its line counts to `files`."""
    base = scratch.edit(EMPTY_TREE, ((name, edit.before) for name, edit in edits))
    tree = scratch.edit(EMPTY_TREE, ((name, edit.after) for name, edit in edits))
    counts = os.fsdecode(scratch.git("diff-tree", "-r", "-z", "--numstat", base, tree))
    for added, removed, name in (row.split("\t", 2) for row in counts.split("\0")[:-1]):
        if added != "-":  # as for a binary file
            files[name].added += int(added)
            files[name].removed += int(removed)
    return patch(scratch, base, tree)
