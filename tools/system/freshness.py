"""Keeps `write` and `edit` from overwriting a change that the model has not seen.

A call's result carries a digest of each file that the call read or changed. So this holds after a
resume, for ignored files, and with snapshots switched off.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from wakeline.events import disk
from wakeline.projections.known import Known
from wakeline.tools.system.files import Files, unspelt
from wakeline.tools.system.shell.facts import CommandFacts

SIZE_LIMIT = 64 << 20  # bytes; `write` and `edit` refuse a larger file
_PRINTERS, _MOST_PRINTED = frozenset(("cat", "head", "nl", "tail")), 20
_ABSENT, _TOO_LARGE = "", "large"  # in the place of a digest


class Freshness:
    """It serves one call. `meta` is what that call adds to its result."""

    def __init__(self, files: Files, known: Mapping[str, Known]) -> None:
        self.meta: dict[str, dict[str, str]] = {}
        self._files = files
        self._known = known

    def saw(self, path: Path, content: bytes | None) -> None:
        self._note(self._files.display(path), _digest(content), is_seen=True)

    def saw_open(self, path: Path, file: BinaryIO, is_excerpt: bool) -> None:
        """Call this before reading the file, so that a change meanwhile counts as unseen."""
        name, digest = self._files.display(path), _of_open(file)
        seen = Known(digest, is_seen=True)
        self._note(name, digest, is_seen=not is_excerpt or self._known.get(name, seen) == seen)
        file.seek(0)

    def saw_printed(self, command: CommandFacts) -> None:
        """Models also read files with `cat`. Call this before such a command runs."""
        if command.only_reads and _PRINTERS.issuperset(command.programs):
            for path in map(Path, command.files[:_MOST_PRINTED]):
                with suppress(OSError), disk.open_regular(path) as file:
                    self.saw_open(path, file, is_excerpt=set(command.programs) != {"cat"})

    def objection(self, path: Path, replaces_all: bool) -> str | None:
        """Say why the model must read a file again before it writes there."""
        name = self._files.display(path)
        if (known := self._known.get(name)) is None:
            return None
        try:
            digest = _of_file(str(path))
        except FileNotFoundError:
            digest = _ABSENT
        if known.digest != digest:
            what = "deleted" if digest == _ABSENT else "changed"
            cause = f"{name} was {what} outside this session since you last read or wrote it"
        elif replaces_all and not known.is_seen and digest != _ABSENT:
            cause = f"{name} has a change that you may not have seen, and it may be the user's"
        else:
            return None
        return f"Not written: {cause}. Read it again, whole, with `read`, and keep that change."

    @contextmanager
    def around_command(self, written: Sequence[str]) -> Iterator[None]:
        """What a command does to a file is no outside change, unless the file had one before.

        The model is taken to know only the files that the command plainly writes.
        """
        folder = self._files.cwd
        intact = {n: k for n, k in self._known.items() if _on_disk(folder, n) == k.digest}
        try:
            yield
        finally:
            for name, known in intact.items():
                if (digest := _on_disk(folder, name)) != known.digest:
                    self._note(name, digest, known.is_seen and f"{folder}/{name}" in written)

    def _note(self, name: str, digest: str, is_seen: bool) -> None:
        self.meta.setdefault("seen" if is_seen else "changed", {})[name] = digest


def _digest(content: bytes | None) -> str:
    return _ABSENT if content is None else sha256(content).hexdigest()[:16]


def _on_disk(folder: Path, name: str) -> str:
    try:
        found = os.stat(path := os.path.join(folder, unspelt(name)))
        return _cached(path, found.st_ino, found.st_size, found.st_ctime_ns)
    except (OSError, ValueError):
        return _ABSENT


@lru_cache(maxsize=4096)
def _cached(path: str, *_stamp: int) -> str:
    return _of_file(path)


def _of_file(path: str) -> str:
    with disk.open_regular(path) as file:
        return _of_open(file)


def _of_open(file: BinaryIO) -> str:
    is_small = os.fstat(file.fileno()).st_size <= SIZE_LIMIT
    return _digest(file.read()) if is_small else _TOO_LARGE
