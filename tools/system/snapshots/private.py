"""Remembers which files were not readable by everyone, which a git mode cannot say.

Without this, a private file that was deleted would come back readable by other users.
"""

import os
import stat
from hashlib import sha1

from wakeline.tools.system.snapshots.entries import Entry
from wakeline.tools.system.snapshots.repository import Repository


def remember(repository: Repository, name: str, entry: Entry, mode: int) -> None:
    if not mode & stat.S_IROTH:
        with open(repository.folder / "private", "a") as file:
            file.write(f"{key(name, entry)} {mode & 0o777:03o}\n")


def modes(repository: Repository) -> dict[str, int]:
    """Return the permissions by `key`."""
    path = repository.folder / "private"
    rows = map(str.split, path.read_text().splitlines() if path.exists() else ())
    return {row[0]: int(row[1], 8) for row in rows if len(row) == 2 and len(row[1]) == 3}


def key(name: str, entry: Entry) -> str:
    return sha1(os.fsencode(f"{entry.id} {name}")).hexdigest()
