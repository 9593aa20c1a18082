"""Keeps how far a log was read, with the reader's state, so that only its new end is decoded.

A bookmark has a checksum of all the bytes before it, so a log that was rewritten does not match.
"""

import pickle
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from wakeline.events.disk import open_regular
from wakeline.projections import pickles
from wakeline.projections.cache import Stamp, stamp_of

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
    identity: int  # the first part of the log's stamp
    offset: int
    checksum: int
    state: bytes


def stamp_if_worthwhile(path: Path) -> Stamp | None:
    """Return the stamp of a log that deserves a bookmark. Take it before reading."""
    with suppress(OSError):
        found = path.stat()
        if found.st_size >= MIN_BYTES and found.st_mtime > time.time() - _ACTIVE_SECONDS:
            return stamp_of(str(path))
    return None


def make(path: Path, stamp: Stamp, offset: int, state: object) -> bytes | None:
    """Return None if the state cannot be stored, or if the log changed while it was read."""
    with suppress(OSError, RecursionError, TypeError, AttributeError, pickle.PicklingError):
        checksum = _checksum(path, offset)
        if stamp_of(str(path)) == stamp:
            data = pickle.dumps(Bookmark(stamp[0], offset, checksum, pickle.dumps(state)))
            return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
    return None


def state_at(path: Path, stamp: Stamp, stored: bytes | None) -> Any:
    """Return a bookmark's state if the log still starts with the same bytes, or else None."""
    # Unpickling can raise almost any exception, and the log can always be read from its start.
    with suppress(Exception):
        if stored:
            identity, offset, checksum, state = _loads(zstandard.decompress(stored))
            if identity == stamp[0] and _checksum(path, offset) == checksum:
                return _loads(state)
    return None


def _loads(data: bytes) -> Any:
    return pickles.loads(data, lambda module: module.startswith(_PLAIN_MODULES))


def _checksum(path: Path, length: int) -> int:
    checksum = 0
    with open_regular(path) as file:
        while length and (piece := file.read(min(length, _PIECE))):
            checksum, length = zlib.crc32(piece, checksum), length - len(piece)
    return -1 if length else checksum
