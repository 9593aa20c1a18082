"""Finds what Codex keeps outside a rollout: the rollouts that it builds on, and its thread's name.

A thread has one rollout, `rollout-TIME-THREAD.jsonl`. Each revert starts another one, which is
named `rollout-TIME-THREAD_ROLLOUT.jsonl`. Either may be compressed to `.jsonl.zst`.
"""

import io
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import zstandard

from wakeline.events import jsontext, lines
from wakeline.events.disk import open_regular
from wakeline.events.frames import MAGIC, SIZE_LIMIT, Damage
from wakeline.events.lines import Batch

Row = dict[str, Any]

FOLDERS = ("sessions", "archived_sessions")
_NAME = re.compile(r"rollout-.*?([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl(?:\.zst)?")
_DATE_LEVELS = 3
_SETTLED_NS = 50_000_000  # File times are coarse, so a newer file may change again unnoticed.
# This has the last known place of each rollout, by its Codex home and its id.
_places: dict[str, dict[str, str]] = {}


class Meta(NamedTuple):
    """What a `session_meta` row says of its thread's descent."""

    id: str | None = None
    parent: str | None = None  # of a subagent
    forked_from: str | None = None
    base: str | None = None  # the rollout that holds the earlier rows, which were not copied
    base_end: int | None = None  # the ordinal after the last of those rows
    own_start: int | None = None  # the ordinal after the last row that a subagent copied

    @property
    def source(self) -> str | None:
        return self.forked_from or self.parent


def meta_of(payload: object) -> Meta:
    def at(*keys: str) -> Any:
        value = payload
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    parent = at("source", "subagent", "thread_spawn", "parent_thread_id")
    parent = parent or (at("source", "subagent") and at("parent_thread_id"))
    ids = (at("id"), parent, at("forked_from_id"), at("history_base", "thread_id"))
    own, parent, forked_from, base = (i if i and isinstance(i, str) else None for i in ids)
    ordinals = (at("history_base", "end_ordinal_exclusive"), at("subagent_history_start_ordinal"))
    base_end, own_start = (n if type(n) is int else None for n in ordinals)
    return Meta(own, parent, forked_from, base, base_end, own_start)


def is_compressed(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(MAGIC)) == MAGIC


def rows_in(path: Path | str) -> Iterator[Row | Damage]:
    try:
        with open_regular(path) as file:
            for batch in (lines.compressed if is_compressed(file) else lines.plain)(file, 0):
                yield from rows_of_batch(batch)
    except OSError as error:
        yield Damage("unreadable", f"cannot be read: {error.strerror}", 0)


def rows_of_batch(batch: Batch | Damage) -> Iterator[Row | Damage]:
    if isinstance(batch, Damage):
        yield from [] if batch.code == "no-final-newline" else [batch]
        return
    for line in filter(bytes.strip, batch.lines):
        if (row := jsontext.as_object(line)) is not None:
            yield row
        elif not batch.torn:  # The torn frame itself is reported.
            yield Damage("bad-line", "a line is not a JSON object", batch.offset)


def sound_rows(path: Path | str) -> Iterator[Row]:
    return (row for row in rows_in(path) if isinstance(row, dict))


def meta_in(path: Path | str) -> Meta:
    return _meta_in(str(path), _version(path))


@lru_cache(maxsize=4096)
def _meta_in(path: str, _: object) -> Meta:
    row = _first_row(path)
    return meta_of(row.get("payload")) if row.get("type") == "session_meta" else Meta()


def _first_row(path: str) -> Row:
    """Read the first row without inflating the rest, since each listing reads them all."""
    with suppress(OSError, zstandard.ZstdError), open_regular(path) as file:
        is_plain = not is_compressed(file)
        file.seek(0)
        stream = file if is_plain else io.BufferedReader(zstandard.open(file, "rb"))
        if row := jsontext.as_object(stream.readline(SIZE_LIMIT)):
            return row
    return next(sound_rows(path), {})


def ids_in(path: Path | str) -> tuple[str, str] | None:
    """Return the ids of the thread and the rollout that a file's name gives."""
    named = _NAME.fullmatch(os.path.basename(path))
    return (named[1], named[2] or named[1]) if named else None


def current(paths: list[str]) -> list[str]:
    """Leave out a compressed rollout that has a plain twin, and any that a revert has continued."""
    present = set(paths)
    paths = [p for p in paths if not (p.endswith(".jsonl.zst") and p[:-4] in present)]
    named = {path: ids for path in paths if (ids := ids_in(path))}
    latest = dict(sorted(ids for ids in named.values() if ids[0] != ids[1]))
    old = {path for path, (thread, own) in named.items() if latest.get(thread, own) != own}
    return [path for path in paths if path not in old]


def earlier_parts(path: Path | str) -> list[str]:
    """Return the rollouts that a reverted thread had before this one, oldest first."""
    thread, own = ids_in(path) or ("", "")
    if thread == own:
        return []
    # A rollout's id starts with its time.
    found = {ids[1]: name for name, ids in _rollouts(_home(path)) if ids[0] == thread}
    order = sorted(found, key=lambda rollout: (rollout != thread, rollout))
    return [found[rollout] for rollout in order if rollout == thread or rollout < own]


def find(near: Path | str, rollout: str) -> str | None:
    """Find a rollout in the same Codex home, even if it is archived, compressed or renamed."""
    home = _home(near)
    known = _places.get(home, {}).get(rollout)
    is_hidden = known and known.endswith(".zst") and os.path.exists(known.removesuffix(".zst"))
    if is_hidden or not (known and os.path.exists(known)):
        places = _places[home] = {ids[1]: name for name, ids in _rollouts(home)}
        return places.get(rollout) or _find_renamed(home, rollout)
    return known


def _find_renamed(home: str, thread: str) -> str | None:
    names = (name for listing in _listings(home) for name in listing.renamed)
    return min((name for name in names if meta_in(name).id == thread), default=None)


def subagents(path: Path, thread: str) -> list[Path]:
    names = current([name for name, _ in _rollouts(_home(path))])
    return [Path(name) for name in sorted(names) if meta_in(name).parent == thread]


def name_of_thread(near: Path | str, thread: str) -> str | None:
    index = os.path.join(_home(near), "session_index.jsonl")
    return _names(index, _version(index)).get(thread)


@lru_cache(maxsize=4)
def _names(index: str, _: object) -> dict[str, str]:
    """Codex appends a row each time that a thread is named, so the last one holds."""
    rows = ((row.get("id"), row.get("thread_name")) for row in sound_rows(index))
    return {id_: name for id_, name in rows if isinstance(id_, str) and isinstance(name, str)}


def digest_of_context(path: str) -> int:
    """Sum up all that reading a rollout takes from other files. It is 0 if there is nothing."""
    if not (thread := ids[0] if (ids := ids_in(path)) else meta_in(path).id):
        return 0
    used = earlier_parts(path)
    unread = [path, *used]
    while unread:
        meta = meta_in(unread.pop())
        for rollout in filter(None, (meta.base, meta.source)):
            if (found := find(path, rollout)) and found not in used:
                used.append(found)
                unread.append(found)
    facts = [name_of_thread(path, thread), *((name, _size(name)) for name in used)]
    return zlib.crc32(ascii(facts).encode()) if any(facts) else 0


def _home(path: Path | str) -> str:
    """Return the Codex home above a rollout. Outside one, the rollout's folder serves as one."""
    own = folder = os.path.dirname(os.path.abspath(path))
    for _ in range(_DATE_LEVELS + 1):
        folder, name = os.path.split(folder)
        if name in FOLDERS:
            return folder
        if not name.isdigit():
            return os.path.join(folder, name)
    return own


class _Listing(NamedTuple):
    rollouts: list[tuple[str, tuple[str, str]]]
    renamed: list[str]  # files that may be rollouts, though their names give no id
    dated: list[str]  # folders


def _rollouts(home: str) -> list[tuple[str, tuple[str, str]]]:
    """List the rollouts with their ids. A plain file comes after its compressed twin."""
    return [rollout for listing in _listings(home) for rollout in listing.rollouts]


def _listings(home: str) -> Iterator[_Listing]:
    folders = [(home, 0), *((os.path.join(home, name), 0) for name in FOLDERS)]
    for folder, depth in folders:
        yield (listing := _listing(folder, _version(folder)))
        folders += [(name, depth + 1) for name in listing.dated if depth < _DATE_LEVELS]


@lru_cache(maxsize=4096)
def _listing(folder: str, _: object) -> _Listing:
    names, found = [], _Listing([], [], [])
    with suppress(OSError):
        names = sorted(os.listdir(folder), reverse=True)
    for name in names:
        path = os.path.join(folder, name)
        if ids := ids_in(name):
            found.rollouts.append((path, ids))
        elif name.endswith((".jsonl", ".jsonl.zst")):
            found.renamed.append(path)
        elif name.isdigit():
            found.dated.append(path)
    return found


def _version(path: Path | str) -> object:
    """Return a key under which a file's content can be cached. A fresh file's key is unique."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    is_settled = found.st_ctime_ns < time.time_ns() - _SETTLED_NS
    return (found.st_ino, found.st_size, found.st_ctime_ns) if is_settled else object()


def _size(path: str) -> int | None:
    try:
        return os.path.getsize(path)
    except OSError:
        return None
