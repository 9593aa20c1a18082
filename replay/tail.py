"""Reads the last events of a session tree or of a store, and follows new ones."""

import heapq
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wakeline.events.follower import Follower, watch_folders
from wakeline.events.formats.dsh_templates import linked_children, template_links
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.logstat import stat_log
from wakeline.events.reader import NO_SESSION, Reader
from wakeline.events.store import Store, log_in, name_of, version_in
from wakeline.events.vocabulary import Event, ToolResult
from wakeline.events.writer import now_ms
from wakeline.projections.catalog import MAX_DAMAGE, children_by_header
from wakeline.projections.family import Family


class TailRecord(NamedTuple):
    session: str
    path: Path
    record: Event | Damage


class _Source:
    def __init__(self, path: Path) -> None:
        self.key = _key(str(path))
        self.follower = Follower(path)
        self.family = Family()
        self.called = False  # a tool call has ended since children were last looked for

    @property
    def path(self) -> Path:
        return self.follower.reader.path

    @property
    def session(self) -> str:
        header = self.follower.reader.header
        return header.id if header else name_of(self.path)

    def poll(self, for_good: bool = False) -> Iterator[TailRecord]:
        for record in self.follower.poll(for_good):
            if isinstance(record, Event):
                if isinstance(record.data, Family.READS):
                    self.family.apply(record)
                self.called |= isinstance(record.data, ToolResult)
            yield TailRecord(self.session, self.path, record)


class Tail:
    """Tails one session's tree, or the whole store if `log` is None.

    Call `last` before `follow`.
    """

    def __init__(self, store: Store, log: Path | None, wanted: Callable[[Event], bool]) -> None:
        self._store = Store.around(log) if log else store
        self._log = log
        self._wanted = wanted
        self._sources: dict[str, _Source] = {}
        self._began = now_ms()
        # A store's other logs are not opened until they change.
        self._dormant = {} if log else {_key(name): (name, _stat(name)) for name in store.names()}

    def last(self, count: int, following: bool) -> list[TailRecord]:
        """Return any damage that was found, and then the last events in order of time."""
        damage: list[TailRecord] = []
        latest: list[TailRecord] = []
        for source in self._tree() if self._log else self._newest_first(latest, count):
            own: deque[TailRecord] = deque(maxlen=count)
            for item in source.poll() if following else _all_of(source):
                if isinstance(item.record, Damage):
                    if len(damage) < MAX_DAMAGE:
                        damage.append(item)
                elif self._wanted(item.record):
                    own.append(item)
            latest[:] = deque(heapq.merge(latest, own, key=_time), maxlen=count)
        return damage + latest

    async def follow(self) -> AsyncIterator[list[TailRecord]]:
        async for changed in watch_folders(self._folders, recursive=self._log is None):
            sources = self._tree() if self._log else self._changed(changed)
            for source in sources:
                records = self._new_records(source)
                while batch := list(islice(records, 1000)):
                    yield batch

    def _folders(self) -> list[Path]:
        return [s.path.parent for s in self._sources.values()] if self._log else [self._store.root]

    def _source(self, name: str) -> _Source:
        if _key(name) not in self._sources:
            self._sources[_key(name)] = _Source(Path(name))
        return self._sources[_key(name)]

    def _newest_first(self, latest: list[TailRecord], count: int) -> Iterator[_Source]:
        for name, (modified, *_) in sorted(self._dormant.values(), key=lambda item: -item[1][0]):
            if len(latest) == count and (not latest or modified + 1000 < _time(latest[0])):
                return  # no older log can hold a later event
            del self._dormant[_key(name)]
            yield self._source(name)

    def _tree(self) -> Iterator[_Source]:
        """Yield the tree's logs.

        Poll each before taking the next, since polling finds its children.
        """
        assert self._log is not None
        self._source(str(self._log))
        queue, links = list(self._sources.values()), template_links(self._store.root)
        for source in queue:
            yield source
            known = {other.session for other in queue}
            ids = [*source.family.children, *linked_children(links, source.session)]
            logs = [self._store.log_of(id_) for id_ in ids if id_ not in known]
            if source.called or source.follower.reader.format == "claude-code":
                source.called = False
                logs += children_by_header(source.path, source.session)
            for log in logs:
                if log and _key(str(log)) not in self._sources:
                    queue.append(self._source(str(log)))

    def _changed(self, paths: set[str]) -> Iterator[_Source]:
        names: Iterable[str] = self._store.names()
        if paths:
            folders = {folder for path in paths for folder in (path, os.path.dirname(path))}
            root = str(self._store.root)
            inside = (f for f in folders if "/scratch/" not in f"{f}/".removeprefix(root))
            names = [str(log) for log in map(log_in, inside) if log]
            loose = (path for path in paths if path.endswith(".jsonl") and "/scratch/" not in path)
            names += [path for path in loose if path not in names]
        for name in names:
            if self._dormant.get(_key(name)) != (name, _stat(name)):
                yield self._source(name)

    def _new_records(self, source: _Source) -> Iterator[TailRecord]:
        _, (_, old_size, inode) = self._dormant.pop(source.key, ("", (0, 0, 0)))
        # The file was rewritten, so only times show what is new.
        if inode and inode != _stat(str(source.path))[2]:
            old_size = sys.maxsize
        for item in source.poll():
            record, end = item.record, source.follower.reader.batch_end
            if isinstance(record, Damage):
                yield item
            elif self._wanted(record):
                is_history = end is not None and end <= old_size and record.time <= self._began
                if not is_history:
                    yield item


def _all_of(source: _Source) -> Iterator[TailRecord]:
    """Yield all records, and report what is half written if no writer is left to complete it."""
    yield from source.poll(for_good=True)
    live, whole = source.follower.reader, Reader(source.path)
    if is_locked(source.path.parent) or (live.header and live.cursor == _stat(str(live.path))[1]):
        return
    codes = (
        ("torn-tail", "no-final-newline")
        if live.header
        else ("not-a-log", NO_SESSION, "unreadable")
    )
    for record in whole:
        # This happens for a Claude Code transcript that names no folder.
        if whole.header and not live.header:
            yield TailRecord(whole.header.id, source.path, record)
        elif isinstance(record, Damage) and record.code in codes:
            yield TailRecord(source.session, source.path, record)


def _time(item: TailRecord) -> int:
    return item.record.time if isinstance(item.record, Event) else 0


def _key(name: str) -> str:
    """Identify a log by its session's folder, since an upgrade gives the file another name."""
    folder, file = os.path.split(name)
    return name if version_in(file) is None else folder


def _stat(name: str) -> tuple[int, int, int]:
    try:
        found = stat_log(name)
    except OSError:
        return 0, 0, 0
    return found.st_mtime_ns // 1_000_000, found.st_size, found.st_ino
