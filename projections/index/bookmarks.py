"""Keeps how far a log was read, with the reader's state, so that only its new end is decoded.

A bookmark has a checksum of all the bytes before it, so a log that was rewritten does not match.
"""

import os
import pickle
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from wakeline.events.disk import open_regular
from wakeline.projections import pickles

MIN_BYTES = 250_000  # A smaller log is read again about as fast.
_ACTIVE_SECONDS = 7 * 24 * 3600  # An older log seldom grows, and gets a bookmark once it does.
_PIECE = 1 << 18
_PLAIN_MODULES = (
    "wakeline.events.formats.",
    "wakeline.events.messages",
    "wakeline.events.vocabulary.",
    "wakeline.projections.activity",
    "wakeline.projections.family",
    "wakeline.projections.index.",
    "wakeline.projections.terms",
)


class Bookmark(NamedTuple):
    offset: int
    checksum: int
    state: bytes


def is_worthwhile(path: Path) -> os.stat_result | None:
    """Return the status of a log that deserves a bookmark. Take it before reading."""
    with suppress(OSError):
        found = path.stat()
        if found.st_size >= MIN_BYTES and found.st_mtime > time.time() - _ACTIVE_SECONDS:
            return found
    return None


def make(path: Path, before: os.stat_result, offset: int, state: object) -> bytes | None:
    """Return None if the state cannot be stored, or if the log changed while it was read."""
    with suppress(OSError, RecursionError, TypeError, AttributeError, pickle.PicklingError):
        checksum, now = _checksum(path, offset), path.stat()
        if (now.st_ino, now.st_ctime_ns) == (before.st_ino, before.st_ctime_ns):
            data = pickle.dumps(Bookmark(offset, checksum, pickle.dumps(state)))
            return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
    return None


def state_at(path: Path, stored: bytes | None) -> Any:
    """Return a bookmark's state if the log still starts with the same bytes, or else None."""
    # Unpickling can raise almost any exception, and the log can always be read from its start.
    with suppress(Exception):
        if stored:
            offset, checksum, state = _loads(zstandard.decompress(stored))
            return _loads(state) if _checksum(path, offset) == checksum else None
    return None


def _loads(data: bytes) -> Any:
    return pickles.loads(data, lambda module: module.startswith(_PLAIN_MODULES))


def _checksum(path: Path, length: int) -> int:
    checksum = 0
    with open_regular(path) as file:
        while length and (piece := file.read(min(length, _PIECE))):
            checksum, length = zlib.crc32(piece, checksum), length - len(piece)
    return -1 if length else checksum
