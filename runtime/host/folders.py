"""Measures and removes folders that commands have written to. No link is ever followed."""

import errno
import os
import shutil
import stat
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_BLOCK = 512  # `st_blocks` counts in this unit on every system.


class Extent(NamedTuple):
    bytes: int  # on disk, with a hard-linked file counted once
    modified: float  # the time of the newest change


def measure(path: Path, without: Collection[Path] = ()) -> Extent:
    """Measure a folder, apart from the paths in `without` and from what cannot be read."""
    blocks, modified, linked = 0, 0.0, set()
    for _, found in _walk(path, without):
        if found.st_nlink > 1:
            if (found.st_dev, found.st_ino) in linked:
                continue
            linked.add((found.st_dev, found.st_ino))
        blocks, modified = blocks + found.st_blocks, max(modified, found.st_mtime)
    return Extent(blocks * _BLOCK, modified)


def make_removable(path: Path) -> None:
    """Give the owner all rights on each folder. Go, for one, makes its folders read-only."""
    for name, found in _walk(path):
        if stat.S_ISDIR(found.st_mode) and ~found.st_mode & stat.S_IRWXU:
            with suppress(OSError):  # The removal will name what it cannot remove.
                os.chmod(name, found.st_mode | stat.S_IRWXU)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    make_removable(path)
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
            raise
        # These programs can go deeper than Python's stack and the longest path allow.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            done = subprocess.run([*command, path], stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").partition("\n")[0]) from None


def _walk(path: Path, without: Collection[Path] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each entry before listing it, so that the caller can make it readable."""
    pending, skipped = [str(path)], set(map(str, without))
    while pending:
        if (name := pending.pop()) in skipped:
            continue
        with suppress(OSError):
            yield name, (found := os.lstat(name))
            if stat.S_ISDIR(found.st_mode):
                pending += [f"{name}/{entry}" for entry in os.listdir(name)]
