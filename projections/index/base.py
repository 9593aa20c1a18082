"""Keeps a database up to date with the logs of one store.

Like the cache of summaries, it is never trusted over the disk: each use first reads the logs whose
stamps have changed. One process uses it at a time, so a process that finds it broken can delete it.
"""

import fcntl
import os
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import msgspec
import zstandard

from wakeline.events import disk, jsontext
from wakeline.events.errors import WakelineError
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.reader import NO_SESSION, Reader
from wakeline.events.store import Store
from wakeline.events.vocabulary import Event
from wakeline.projections import cache
from wakeline.projections.catalog import MAX_DAMAGE
from wakeline.projections.index.logs import Damaged, LogInfo, LogInfoFold, Scope

Progress = Callable[[int, int], None]  # logs read, and logs to read
T = TypeVar("T")

decode_about = msgspec.json.Decoder(LogInfo).decode

_BROKEN = (sqlite3.DatabaseError, zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError)
_COMMIT_SECONDS = 3  # an interrupted build loses no more than this
_SCHEMA = """
CREATE TABLE logs (id INTEGER PRIMARY KEY, path BLOB NOT NULL, stamp TEXT, about BLOB, damage BLOB);
CREATE INDEX stamps ON logs (path, stamp);
CREATE INDEX damaged ON logs (path) WHERE damage IS NOT NULL;
"""


class Index(ABC):
    NAME: ClassVar[str]
    SCHEMA: ClassVar[str]

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    @abstractmethod
    def _put(self, log: int, events: Iterator[Event]) -> None:
        """Replace everything that is stored for a log. With no events, its data is removed."""

    @classmethod
    def query(
        cls,
        store: Store,
        home: Path,
        ask: Callable[[Self], T],
        progress: Progress | None = None,
        only: Collection[str] | None = None,
    ) -> T:
        """Update the index and call `ask` with it. With `only`, just those logs are looked at.

        If it is broken, rebuild it and call `ask` again.
        """

        def answer(database: Path | str) -> T:
            with closing(sqlite3.connect(database)) as connection:
                index = cls(connection)
                index._prepare()
                index._update(store, progress, only)
                return ask(index)

        path = cache.path_for(home, cls.NAME, store.root).with_suffix(".sqlite")
        with suppress(OSError, *_BROKEN), _locked(path):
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
                changed.append((name, log, stamp and cache.is_settled(stamp, began) and stamp))
        for _, log in known.values() if only is None else ():
            self._put(log, iter(()))
            self._db.execute("DELETE FROM logs WHERE id = ?", (log,))
        committed = time.monotonic()
        for done, (name, log, lasting) in enumerate(changed):
            if progress:
                progress(done, len(changed))
            self._read(Path(name), log, str(lasting) if lasting else None)
            if time.monotonic() > committed + _COMMIT_SECONDS:
                self._db.commit()
                committed = time.monotonic()
        self._db.commit()

    def _read(self, path: Path, log: int | None, stamp: str | None) -> None:
        reader, fold = Reader(path), LogInfoFold()
        damage: list[Damage] = []

        def events() -> Iterator[Event]:
            for record in reader:
                if isinstance(record, Event):
                    fold.apply(record)
                    yield record
                elif len(damage) < MAX_DAMAGE:
                    damage.append(record)

        if log is None:
            insert = "INSERT INTO logs (path) VALUES (?)"
            log = self._db.execute(insert, (os.fsencode(path),)).lastrowid
            assert log is not None
        self._put(log, events())
        if any(place.code == "unreadable" for place in damage):
            stamp = None  # The file may become readable without changing.
        about = jsontext.encode(fold.about(path, reader.header))
        self._db.execute(
            "UPDATE logs SET stamp = ?, about = ?, damage = ? WHERE id = ?",
            (stamp, about, jsontext.encode(damage) if damage else None, log),
        )


class _Outdated(Exception):
    """A different version of the code built the index."""


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    disk.make_private_dirs(path.parent)
    with _private(path.with_suffix(".lock")).open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _private(path: Path) -> Path:
    """Create the file as 0600.

    SQLite would let everyone read it, and its journal copies the mode.
    """
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    return path
