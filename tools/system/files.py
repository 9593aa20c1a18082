"""The file system, as the file tools see it."""

import errno
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from wakeline.events import disk
from wakeline.tools.system import git


def workspace_of(cwd: Path) -> Path:
    """Return the root of the repository or worktree that holds `cwd`; outside git, `cwd`."""
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    above = takewhile(lambda path: str(path) not in ceilings, cwd.parents)
    return next((path for path in (cwd, *above) if os.path.lexists(path / ".git")), cwd)


def is_under(path: Path | str, root: Path) -> bool:
    """Do the same as `Path.is_relative_to`, at a tenth of the cost."""
    return f"{path}/".startswith(os.path.join(root, ""))


def spelt(name: str) -> str:
    """A file name as valid UTF-8, with a stray byte as `\\xe9`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def unspelt(name: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda match: chr(0xDC00 + int(match[1], 16)), name)


@dataclass
class Files:
    cwd: Path
    _on_touch: Callable[[Path], None] = lambda _: None
    is_protected: Callable[[str], bool] = lambda _: False

    def resolve(self, name: str) -> Path:
        """Return the real path of a name that the model gave."""
        path = os.path.join(self.cwd, os.path.expanduser(name))
        if "\\x" in name and not os.path.lexists(path):
            path = unspelt(path)
        return Path(os.path.realpath(path))

    def display(self, path: Path | str) -> str:
        """Return a short name that `resolve` accepts, and that is valid UTF-8."""
        return spelt(str(path).removeprefix(f"{self.cwd}/"))

    def open(self, path: Path) -> BinaryIO:
        file = disk.open_regular(path)
        self._on_touch(path)
        return file

    def write(self, path: Path, data: bytes) -> None:
        """Replace a file's content atomically, keeping its mode and owner."""
        try:
            before = path.stat()
        except FileNotFoundError:
            before = None
            path.parent.mkdir(parents=True, exist_ok=True)
        if before and not stat.S_ISREG(before.st_mode):
            raise disk.not_regular(before.st_mode, path)
        if before and not os.access(path, os.W_OK):  # A rename would bypass the file's permissions.
            raise OSError(errno.EACCES, "Permission denied", str(path))
        disk.write_atomically(path, data, 0o600 if before else 0o666, like=before)
        self._on_touch(path)

    def list(self, folder: Path) -> list[str]:
        """Return the files below a folder that git would not ignore, relative to it and sorted."""
        return git.visible_files(folder)
