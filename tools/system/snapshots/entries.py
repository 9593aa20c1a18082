"""A file as a snapshot holds it: a git mode and the id of its content."""

import os
import stat
from hashlib import sha1
from pathlib import Path
from typing import NamedTuple

from wakeline.events import disk

FILE_LIMIT = 32 << 20  # bytes

FILE, EXECUTABLE, LINK = "100644", "100755", "120000"
# Git uses this mode for a submodule's commit, so an entry that has it needs no object. Snapshots
# hold a submodule's files instead, and use the mode for a file that is too large or unreadable.
UNSTORED = "160000"


class Entry(NamedTuple):
    mode: str
    id: str


class Version(NamedTuple):
    """An entry, with its content if that may not be in the repository yet."""

    entry: Entry | None  # None if there is no such file
    content: bytes | None = None


class Delta(NamedTuple):
    before: Entry | None
    after: Entry | None

    @property
    def is_stored(self) -> bool:
        return not any(entry and entry.mode == UNSTORED for entry in self)


ABSENT = Version(None)
UNKNOWN = Entry(UNSTORED, "1" * 40)  # The file was ignored, so no snapshot has it.


def version_of(mode: str, content: bytes) -> Version:
    return Version(Entry(mode, sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()), content)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def stat_of(root: Path, name: str) -> os.stat_result | None:
    """Return the status of a regular file or a link. As in git, nothing lies below a link."""
    folder = os.path.dirname(path := f"{root}/{name}")
    try:
        found = os.lstat(path)
    except OSError:
        return None
    is_file = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
    return (
        found if is_file and (folder == str(root) or os.path.realpath(folder) == folder) else None
    )


def read(root: Path, name: str, found: os.stat_result | None) -> Version:
    """Read a file, given its `stat_of`. The id of an unstored file comes from its size and time."""
    if found is None:
        return ABSENT
    try:
        if stat.S_ISLNK(found.st_mode):
            return version_of(LINK, os.fsencode(os.readlink(root / name)))
        if found.st_size <= FILE_LIMIT:
            with disk.open_regular(root / name) as file:
                return version_of(EXECUTABLE if found.st_mode & stat.S_IXUSR else FILE, file.read())
    except FileNotFoundError:
        return ABSENT
    except OSError:
        pass
    stamp = f"{found.st_size} {found.st_mtime_ns}"
    return Version(Entry(UNSTORED, sha1(stamp.encode()).hexdigest()))
