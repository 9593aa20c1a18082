"""Keeps a database up to date with the logs of one store.

Like the cache of summaries, it is never trusted over the disk: each use first reads the logs whose
stamps have changed. One process uses it at a time, so a process that finds it broken can delete it.
"""

import os
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import msgspec
import zstandard

from wakeline.events import disk, jsontext
from wakeline.events.errors import WakelineError
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.reader import NO_SESSION
from wakeline.events.store import Store
from wakeline.projections import cache, parallel
from wakeline.projections.index.logs import Damaged, LogInfo, Scope
from wakeline.projections.index.reading import Ending

Progress = Callable[[int, int], None]  # logs read, and logs to read
# It gets what remained to be stored of each log, and runs while workers read the next ones.
OnRead = Callable[[Any], None]
T = TypeVar("T")

decode_about = msgspec.json.Decoder(LogInfo).decode

_BROKEN = (sqlite3.DatabaseError, zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError)
_COMMIT_SECONDS = 3  # an interrupted build loses no more than this
_SCHEMA = """
CREATE TABLE logs (id INTEGER PRIMARY KEY, path BLOB NOT NULL, stamp TEXT, about BLOB, damage BLOB);
CREATE TABLE bookmarks (log INTEGER PRIMARY KEY, bookmark BLOB);
CREATE INDEX stamps ON logs (path, stamp);
CREATE INDEX damaged ON logs (path) WHERE damage IS NOT NULL;
"""


class _Job(NamedTuple):
    path: str
    log: int
    stamp: str | None  # None if the log is so fresh that it may change again unnoticed
    size: int
    bookmark: bytes | None


class Index(ABC):
    NAME: ClassVar[str]
    SCHEMA: ClassVar[str]

    def __init__(self, database: sqlite3.Connection, on_read: OnRead | None = None) -> None:
        self._db, self._on_read = database, on_read

    @staticmethod
    @abstractmethod
    def _read(path: Path, bookmark: bytes | None) -> Iterator[Any]:
        """Yield a log's parts and then its `Ending`. This may run in another process."""

    def _add(self, log: int, part: Any) -> None:
        """Store a part of a log, which may be stored already. Override it if `_read` yields any."""
        raise NotImplementedError

    @abstractmethod
    def _finish(self, log: int, rest: Any) -> None:
        """Store the rest of a log, and remove what it no longer has. None removes all of it."""

    @classmethod
    def query(
        cls,
        store: Store,
        home: Path,
        ask: Callable[[Self], T],
        progress: Progress | None = None,
        only: Collection[str] | None = None,
        on_read: OnRead | None = None,
    ) -> T:
        """Update the index and call `ask` with it. With `only`, just those logs are looked at.

        If it is broken, rebuild it and call `ask` again.
        """

        def answer(database: Path | str) -> T:
            with closing(sqlite3.connect(database)) as connection:
                index = cls(connection, on_read)
                index._prepare()
                index._update(store, progress, only)
                return ask(index)

        path = cache.path_for(home, cls.NAME, store.root).with_suffix(".sqlite")
        with suppress(OSError, *_BROKEN), disk.locked_beside(path):
            with suppress(_Outdated, *_BROKEN):
                return answer(_private(path))
            for stale in (path, path.with_name(f"{path.name}-journal")):
                stale.unlink(missing_ok=True)
            return answer(_private(path))
        try:
            return answer(":memory:")  # the home is read-only, or full
        except sqlite3.Error as error:
            raise WakelineError(
                f"cannot build the index: {error}; it needs SQLite 3.34 or later, with FTS5"
            ) from None

    def damage(self, scope: Scope) -> list[Damaged]:
        """Return the damage in the logs that may be in scope.

        Lost data has no date to filter by.
        """
        found = []
        query = "SELECT path, about, damage FROM logs WHERE damage IS NOT NULL ORDER BY path"
        for name, stored, damage in self._db.execute(query):
            path, about = os.fsdecode(name), decode_about(stored)
            places = msgspec.json.decode(damage, type=list[Damage])
            places = [place for place in places if place.code != NO_SESSION]
            if is_locked(Path(path).parent):  # its last frame is being written
                places = [place for place in places if place.code != "torn-tail"]
            if places and (about.cwd is None or scope.has_log(about)):
                found.append(Damaged(path, places))
        return found

    def _prepare(self) -> None:
        code = cache.code_stamp()
        (made_by,) = self._db.execute("PRAGMA user_version").fetchone()
        if not made_by:
            script = f"BEGIN; {_SCHEMA} {self.SCHEMA} PRAGMA user_version = {code}; COMMIT;"
            self._db.executescript(script)
        elif made_by != code:
            raise _Outdated

    def _update(
        self, store: Store, progress: Progress | None, only: Collection[str] | None
    ) -> None:
        began = time.time_ns()
        rows = self._db.execute("SELECT path, stamp, id FROM logs")
        known = {path: (stamp, log) for path, stamp, log in rows}
        changed = []
        for name in store.names() if only is None else only:
            # The stamp is taken before reading, so that a later change does not match it.
            stamp = cache.stamp_of(name)
            kept, log = known.pop(os.fsencode(name), (None, None))
            if kept != str(stamp):
                lasting = str(stamp) if stamp and cache.is_settled(stamp, began) else None
                changed.append(self._job(name, log, lasting, stamp[1] if stamp else 0))
        for _, log in known.values() if only is None else ():
            self._finish(log, None)
            self._db.execute("DELETE FROM logs WHERE id = ?", (log,))
            self._db.execute("DELETE FROM bookmarks WHERE log = ?", (log,))
        if changed:
            self._read_all(changed, progress or (lambda *_: None))
        self._db.commit()

    def _job(self, name: str, log: int | None, stamp: str | None, size: int) -> _Job:
        if log is None:
            insert = "INSERT INTO logs (path) VALUES (?)"
            log = self._db.execute(insert, (os.fsencode(name),)).lastrowid
            assert log is not None
        row = self._db.execute("SELECT bookmark FROM bookmarks WHERE log = ?", (log,)).fetchone()
        return _Job(name, log, stamp, size, row[0] if row else None)

    def _read_all(self, jobs: list[_Job], progress: Progress) -> None:
        """A log gets its stamp with its last part, so one that is half stored is read again."""

        def work(job: _Job) -> Iterator[Any]:
            return self._read(Path(job.path), job.bookmark)

        done: set[int] = set()
        committed = time.monotonic()
        progress(0, len(jobs))
        with closing(parallel.spread(work, jobs, [job.size for job in jobs])) as parts:
            for job, part in parts:
                if not isinstance(part, Ending):
                    self._add(job.log, part)
                    continue
                self._end(job, part)
                done.add(job.log)
                if len(done) < len(jobs):
                    progress(len(done), len(jobs))
                if time.monotonic() > committed + _COMMIT_SECONDS:
                    self._db.commit()
                    committed = time.monotonic()

    def _end(self, job: _Job, ending: Ending) -> None:
        self._finish(job.log, ending.rest)
        if self._on_read and ending.rest is not None:
            self._on_read(ending.rest)
        # A file may become readable without changing.
        is_read = all(place.code != "unreadable" for place in ending.damage)
        damage = jsontext.encode(ending.damage) if ending.damage else None
        self._db.execute(
            "UPDATE logs SET stamp = ?, about = ?, damage = ? WHERE id = ?",
            (job.stamp if is_read else None, jsontext.encode(ending.about), damage, job.log),
        )
        if ending.bookmark or job.bookmark:
            self._db.execute("REPLACE INTO bookmarks VALUES (?, ?)", (job.log, ending.bookmark))


class _Outdated(Exception):
    """A different version of the code built the index."""


def _private(path: Path) -> Path:
    """Create the file as 0600.

    SQLite would let everyone read it, and its journal copies the mode.
    """
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    return path
