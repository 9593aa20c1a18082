"""Follows growing logs. Every event is delivered exactly once, and only when it is complete."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterator
from contextlib import aclosing
from pathlib import Path

from wakeline.events.disk import open_regular
from wakeline.events.frames import Damage
from wakeline.events.logstat import stat_log
from wakeline.events.reader import Reader
from wakeline.events.store import log_in, version_in
from wakeline.events.vocabulary import Event

# This many recent events are kept, to find the position again in a rewritten file.
_REMEMBERED = 64
_SWEEP_MS = 500


class Follower:
    def __init__(self, path: Path) -> None:
        self.reader = Reader(path, live=True)
        self._newest = self._newest_in_folder()
        self._recent: deque[Event] = deque(maxlen=_REMEMBERED)
        self._reported: set[tuple[str, int]] = set()
        # This counts the events delivered from beyond the cursor, where a frame ended in mid-line.
        self._ahead = 0
        self._stamp: object = None
        self._fingerprint: object = None

    def poll(self, for_good: bool = False) -> Iterator[Event | Damage]:
        """Yield what is new since the last poll. Consume all of it before polling again.

        With `for_good`, the file is assumed not to grow, so buffered events are yielded too.
        """
        yield from self._new_records()
        if for_good:
            yield from self.reader.held_back()

    def _new_records(self) -> Iterator[Event | Damage]:
        path, newest = self.reader.path, self._newest_in_folder()
        if newest != self._newest:  # an upgrade or a repair wrote a later format beside it
            path, self._newest = newest or path, newest
        try:
            found = stat_log(path)
        except OSError:
            return
        stamp = (found.st_ino, found.st_size, found.st_ctime_ns)
        if stamp == self._stamp:
            return
        self._stamp, seen = stamp, self._ahead
        moved = self.reader.cursor and self._fingerprint != self._read_fingerprint()
        if moved or path != self.reader.path:  # The file was rolled back or replaced.
            self.reader, seen = Reader(path, live=True), self._count_seen(path)
        cursor, self._ahead = self.reader.cursor, 0
        for record in self.reader:
            if cursor != self.reader.cursor:
                cursor, self._ahead = self.reader.cursor, 0
            if isinstance(record, Event):
                self._ahead, seen = self._ahead + 1, seen - 1
                if seen < 0:
                    self._recent.append(record)
                    yield record
            elif seen <= 0 and (record.code, record.offset) not in self._reported:
                self._reported.add((record.code, record.offset))
                yield record
        if cursor != self.reader.cursor:
            self._ahead = 0
        self._fingerprint = self._read_fingerprint()

    def _newest_in_folder(self) -> Path | None:
        path = self.reader.path
        return None if version_in(path.name) is None else log_in(path.parent)

    def _read_fingerprint(self) -> object:
        """Return the file's inode and the last bytes read, which hold a frame's checksum."""
        cursor = self.reader.cursor
        try:
            with open_regular(self.reader.path) as file:
                file.seek(max(cursor - 64, 0))
                return os.fstat(file.fileno()).st_ino, file.read(min(cursor, 64))
        except OSError:
            return None

    def _count_seen(self, path: Path) -> int:
        """Count the events already delivered, ignoring seqs, which a repair renumbers."""
        events = (record for record in Reader(path, live=True) if isinstance(record, Event))
        return max((n for n, event in enumerate(events, 1) if self._is_recent(event)), default=0)

    def _is_recent(self, event: Event) -> bool:
        same_moment = (old for old in self._recent if old.time == event.time)
        return any((old.type, old.data) == (event.type, event.data) for old in same_moment)


async def watch_folders(
    folders: Callable[[], Collection[Path]], *, recursive: bool
) -> AsyncGenerator[set[str], None]:
    """Yield sets of paths as they change. An empty set tells the caller to check everything.

    An empty set comes first and then twice a second, because a watch misses changes while it is
    being set up.
    """
    from watchfiles import awatch

    loop = asyncio.get_running_loop()
    while True:
        yield set()
        watched = _watchable(folders())
        swept = loop.time()
        changes = awatch(
            *watched,
            watch_filter=None,
            step=5,  # the defaults take 74 ms to report a change
            debounce=20,
            rust_timeout=_SWEEP_MS // 5,
            yield_on_timeout=True,
            recursive=recursive,
            ignore_permission_denied=True,
        )
        try:
            async with aclosing(changes):
                async for batch in changes:
                    if batch:
                        yield {path for _, path in batch}
                    if loop.time() - swept > _SWEEP_MS / 1000:
                        yield set()
                        swept = loop.time()
                    if watched != _watchable(folders()):
                        break
        except (OSError, RuntimeError):  # out of watches, or a folder went away
            await asyncio.sleep(_SWEEP_MS / 1000)


def _watchable(folders: Collection[Path]) -> set[Path]:
    """A database stands for a folder of logs. It changes through the files beside it."""
    around = (folder.parent if folder.is_file() else folder for folder in folders)
    return {folder for folder in around if folder.is_dir()}
