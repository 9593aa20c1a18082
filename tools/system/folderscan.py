"""Finds paths under some folders again and again, listing only the folders that have changed."""

import os
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

# A second change within one tick of the file system's clock leaves the same time stamp.
_TICK_NS = 2_000_000_000

Stamp = tuple[int, int, int]


class _Folder(NamedTuple):
    stamp: Stamp | None
    folders: list[str]
    found: list[str]


def stamp_of(status: os.stat_result) -> Stamp | None:
    """Return what changes whenever a file does, or None if it changed too recently to tell."""
    changed = status.st_ctime_ns
    return (changed, status.st_ino, status.st_size) if changed < time.time_ns() - _TICK_NS else None


class FolderScan:
    """It enters no link, no folder with a `skipped` name, and none that holds one of `markers`."""

    def __init__(
        self,
        roots: Iterable[os.PathLike[str]],
        is_wanted: Callable[[os.DirEntry[str]], bool],
        skipped: Collection[str],
        markers: Collection[str] = (),
    ) -> None:
        self.roots = list(dict.fromkeys(map(os.fspath, roots)))
        self._is_wanted = is_wanted
        self._skipped = skipped
        self._markers = markers
        self._folders: dict[str, _Folder] = {}

    def find(self, most_folders: int | None = None) -> list[str]:
        """Search the shallowest folders first. An unchanged folder costs one `stat`."""
        found: list[str] = []
        waiting, searched = deque(self.roots), 0
        while waiting and searched != most_folders:
            searched += 1
            if folder := self._folder(waiting.popleft()):
                waiting += folder.folders
                found += folder.found
        return found

    def _folder(self, path: str) -> _Folder | None:
        try:
            stamp = stamp_of(os.stat(path))
            known = self._folders.get(path)
            if known and stamp and known.stamp == stamp:
                return known
            with os.scandir(path) as listing:
                entries = list(listing)
        except OSError:
            return None
        folder = self._folders[path] = _Folder(stamp, [], [])
        if path not in self.roots and any(entry.name in self._markers for entry in entries):
            return folder
        for entry in entries:
            if self._is_wanted(entry):
                folder.found.append(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in self._skipped:
                folder.folders.append(entry.path)
        return folder
