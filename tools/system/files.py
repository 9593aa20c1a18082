"""The file system, as the file tools see it."""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Protocol

from wakeline.events import disk
from wakeline.tools.system import git

_MOST_LINKS = 16
_PROC = "/proc/self/fd" if os.path.isdir("/proc/self/fd") else None


def workspace_of(cwd: Path) -> Path:
    """Return the root of the repository or worktree that holds `cwd`; outside git, `cwd`."""
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    above = takewhile(lambda path: str(path) not in ceilings, cwd.parents)
    return next((path for path in (cwd, *above) if os.path.lexists(path / ".git")), cwd)


def is_under(path: Path | str, root: Path) -> bool:
    """Do the same as `Path.is_relative_to`, at a tenth of the cost."""
    return f"{path}/".startswith(os.path.join(root, ""))


def is_binary(file: BinaryIO) -> bool:
    """Apply git's test for a binary file: there is a NUL near the start."""
    start = file.read(8000)
    file.seek(0)
    return b"\0" in start


def spelt(name: str) -> str:
    """A file name as valid UTF-8, with a stray byte as `\\xe9`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def unspelt(name: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda match: chr(0xDC00 + int(match[1], 16)), name)


class Redirect(Protocol):
    def on_host(self, path: str, creates: bool) -> str: ...

    def as_seen(self, path: str) -> str: ...


@dataclass
class Files:
    cwd: Path
    _on_touch: Callable[[Path], None] = lambda _: None
    is_protected: Callable[[str], bool] = lambda _: False
    tmp: Redirect | None = None
    is_hidden: Callable[[str], bool] | None = None  # It is None if nothing is.
    judged: Mapping[Path, Path] = field(default_factory=dict)  # real paths, by the name given

    def resolve(self, name: str, *, creates: bool = False) -> Path:
        """Return the real path of a name that the model gave."""
        if self.judged and (known := self.judged.get(self.cwd / name)):
            return known
        path = os.path.join(self.cwd, os.path.expanduser(name))
        if "\\x" in name and not os.path.lexists(path):
            path = unspelt(path)
        for _ in range(_MOST_LINKS if self.tmp else 1):  # Each link may lead into /tmp again.
            last, path = (
                path,
                os.path.realpath(self.tmp.on_host(path, creates) if self.tmp else path),
            )
            if path == last:
                break
        return Path(path)

    def display(self, path: Path | str) -> str:
        """Return a short name that `resolve` accepts, and that is valid UTF-8."""
        seen = self.tmp.as_seen(str(path)) if self.tmp else str(path)
        return spelt(seen.removeprefix(f"{self.cwd}/"))

    def open(self, path: Path) -> BinaryIO:
        file = open_real(path)
        self._on_touch(path)
        return file

    def write(self, path: Path, data: bytes) -> None:
        """Replace a file's content atomically, keeping its mode and owner. `path` must be real."""
        with _held_folder(path.parent) as folder:
            try:
                _replace(folder / path.name, data)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        self._on_touch(path)

    def list(self, folder: Path) -> list[str]:
        """Return the files below a folder that git would not ignore, relative to it and sorted."""
        return git.visible_files(folder)


def open_real(path: Path | str) -> BinaryIO:
    """Open a real path. A link that has taken the place of a part of it is not followed."""
    file = disk.open_regular(path)
    opened = os.readlink(f"{_PROC}/{file.fileno()}") if _PROC else str(path)
    if opened.removesuffix(" (deleted)").casefold() != str(path).casefold():
        file.close()
        raise OSError(errno.ELOOP, "It became a link while it was opened", str(path))
    return file


@contextmanager
def _held_folder(folder: Path) -> Iterator[Path]:
    """Make a folder, and yield a name for it that no link can redirect."""
    if not _PROC:  # There is no sandbox here that a command could get out of.
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        return
    fd = os.open("/", os.O_PATH)
    try:
        for part in folder.parts[1:]:
            if not os.path.lexists(f"{_PROC}/{fd}/{part}"):
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=fd)
            above, fd = fd, os.open(part, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            os.close(above)
        yield Path(_PROC, str(fd))
    finally:
        os.close(fd)


def _replace(path: Path, data: bytes) -> None:
    before = path.lstat() if os.path.lexists(path) else None
    if before and not stat.S_ISREG(before.st_mode):
        raise disk.not_regular(before.st_mode, path)
    if before and not os.access(path, os.W_OK):  # A rename would bypass the file's permissions.
        raise OSError(errno.EACCES, "Permission denied", str(path))
    disk.write_atomically(path, data, 0o600 if before else 0o666, like=before)
