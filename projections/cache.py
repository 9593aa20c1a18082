"""Summaries that were worked out before. It can be deleted at any time, and is never trusted over
the disk: an entry counts only while its log has the same inode, size and change time."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec

from wakeline.events import disk
from wakeline.events.logstat import stat_log
from wakeline.events.patterns import lazy
from wakeline.events.store import is_rollout
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Facts

Stamp = tuple[int, int, int]
_PARTS = (os.path.dirname(__file__), os.path.dirname(disk.__file__))
_PI_NAME = lazy(r"Z_[\w-]+\.jsonl$")
# No agent gives a history such a name, so it may be a rollout that was renamed.
_OTHER_NAME = lazy(r"(?!session[.-]|agent-|events\.|.*[0-9a-f-]{36}\.|.*Z_).*\.jsonl(\.zst)?$")
_SETTLED_NS = 20_000_000  # file times are coarse: a log this fresh may change again unnoticed


class Entry(msgspec.Struct, frozen=True, array_like=True):
    stamp: Stamp
    summary: Summary  # as it is with no host
    facts: Facts
    is_open: bool  # its status depends on whether a host holds its lock
    questions: list[str]  # answered ones too


class _File(msgspec.Struct):
    code: int
    entries: dict[str, Entry]


def stamp_of(log: str) -> Stamp | None:
    try:
        found = stat_log(log)
    except OSError:
        return None
    identity = found.st_ino
    # A rollout counts as another file once a file that it builds on has changed.
    if is_rollout(log) or (
        log.endswith((".jsonl", ".zst")) and _OTHER_NAME.match(os.path.basename(log))
    ):
        from wakeline.events.formats.codex import files

        identity ^= files.digest_of_context(log)
    elif _PI_NAME.search(log):  # What a fork counts depends on whether its source is still there.
        from wakeline.events.formats import pi

        with suppress(OSError):
            identity ^= pi.has_source(Path(log))
    return identity, found.st_size, found.st_ctime_ns


def is_settled(stamp: Stamp, began_ns: int) -> bool:
    """Whether any change to the log after `began_ns` is sure to give it another stamp."""
    return stamp[2] < began_ns - _SETTLED_NS


def path_for(home: Path, name: str, root: Path) -> Path:
    return home / "cache" / name / sha256(os.fsencode(root)).hexdigest()[:32]


class Cache:
    def __init__(self, home: Path, root: Path) -> None:
        self._path = path_for(home, "summaries", root)
        self._code = code_stamp()
        self._began = time.time_ns()
        self.entries: dict[str, Entry] = {}
        with suppress(OSError, ValueError, RecursionError):
            stored = msgspec.msgpack.decode(self._path.read_bytes(), type=_File)
            self.entries = stored.entries if stored.code == self._code else {}

    def save(self, entries: dict[str, Entry]) -> None:
        kept = {
            log: entry
            for log, entry in entries.items()
            if is_settled(entry.stamp, self._began) and log.isprintable()
        }
        if kept != self.entries:
            with suppress(OSError, OverflowError, UnicodeError):  # a store can be listed without it
                disk.make_private_dirs(self._path.parent)
                disk.write_private(self._path, msgspec.msgpack.encode(_File(self._code, kept)))


@cache
def code_stamp(*folders: str) -> int:
    """Another version of the code, or of Python's Unicode tables, may fold a log differently.

    It is a digest of the source, since an installer may give all versions the same file times.
    `folders` replace those of the code that reads logs. It fits SQLite's `user_version`, and is
    never 0.
    """
    digest = sha256(sys.version.encode())
    for source in _sources(folders or _PARTS):
        with open(source, "rb", buffering=0) as file:
            digest.update(file.read())
    return int.from_bytes(digest.digest()[:4]) >> 1 or 1


def code_changed_since(time_ns: int) -> bool:
    return any(os.stat(source).st_ctime_ns > time_ns for source in _sources(_PARTS))


def _sources(folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.endswith(".py") and entry.is_file():
                yield entry.path
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from _sources([entry.path])
