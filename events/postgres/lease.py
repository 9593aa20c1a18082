"""A host's hold on a tree, and the storage of the logs that it writes.

Taking a tree and writing to it both update the tree's row, so PostgreSQL puts them in an order.
A write that comes second finds another epoch, and changes nothing.
"""

import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from wakeline.events import disk
from wakeline.events.errors import LogLost, LogWriteError, WakelineError
from wakeline.events.mailbox import Mailbox
from wakeline.events.postgres.connections import Connections, Unreachable
from wakeline.events.postgres.mirror import Mirror, log_path, write_at
from wakeline.events.vocabulary import Event

BlobSource = Callable[[Path, Sequence[Event]], Iterable[tuple[str, bytes]]]

_SIZE_LIMIT = 900 << 20  # bytes in one commit; PostgreSQL takes no message of 1 GiB
_HELD = "root = %(root)s AND epoch = %(epoch)s AND lease_id = %(lease_id)s"
_FENCE = f"""
    WITH tree AS (
        UPDATE wakeline.trees SET changed_xid = pg_current_xact_id() WHERE {_HELD} RETURNING root)
"""
_EXISTS = "SELECT true FROM wakeline.logs WHERE session = %(session)s"
_CREATE = """, log AS (
    INSERT INTO wakeline.logs (session, project, root, length, checksum, open_epoch)
    SELECT %(session)s, %(project)s, root, %(end_offset)s, %(checksum)s, %(epoch)s FROM tree
    ON CONFLICT DO NOTHING RETURNING session, root)
"""
_EXTEND = """, log AS (
    UPDATE wakeline.logs SET length = %(end_offset)s, checksum = %(checksum)s
    WHERE session = %(session)s AND root = (SELECT root FROM tree)
    AND length = %(start)s AND checksum = %(before)s RETURNING session, root)
"""
_BLOBS = """, blobs AS (
    INSERT INTO wakeline.blobs (root, name, data)
    SELECT root, name, data FROM log,
        unnest(%(names)b::text[], %(blobs)b::bytea[]) AS given (name, data)
    ON CONFLICT (root, name) DO UPDATE SET data = excluded.data)
"""
_FRAME = """
    INSERT INTO wakeline.frames SELECT session, %(end_offset)s, %(epoch)s, %(data)b FROM log
    RETURNING true
"""
_READ_BACK = f"""
    SELECT EXISTS (
        SELECT FROM wakeline.frames WHERE session = %(session)s AND end_offset = %(end_offset)s
        AND epoch = %(epoch)s AND data = %(data)b)
    FROM wakeline.trees WHERE {_HELD}
"""
_SET_OPEN = f"""{_FENCE}
    UPDATE wakeline.logs SET open_epoch = %(open_epoch)s
    WHERE session = %(session)s AND root = (SELECT root FROM tree) RETURNING length, checksum
"""
_MAIL = f"""
    WITH tree AS (SELECT root FROM wakeline.trees WHERE {_HELD}),
    logged AS (
        DELETE FROM wakeline.mail
        WHERE root = (SELECT root FROM tree) AND receipt = ANY(%(logged)s::text[]))
    SELECT receipt, number, project, session, data
    FROM tree LEFT JOIN (wakeline.mail JOIN wakeline.logs USING (session))
    ON mail.root = tree.root AND receipt <> ALL(%(delivered)s::text[]) ORDER BY number
"""
_RELEASE = f"""
    WITH tree AS (
        UPDATE wakeline.trees SET lease_id = NULL, changed_xid = pg_current_xact_id(),
        wakes_requested = wakes_requested + (
            %(is_client)s OR NOT %(has_failed)s AND EXISTS (
                SELECT FROM wakeline.mail
                WHERE root = %(root)s AND receipt <> ALL(%(logged)s::text[])))::int
        WHERE {_HELD} RETURNING root)
    DELETE FROM wakeline.mail
    WHERE root = (SELECT root FROM tree) AND receipt = ANY(%(logged)s::text[])
"""


class Lease:
    """`Database.take` makes one. Once it is lost or released, it sends no statement again."""

    def __init__(
        self, connections: Connections, mirror: Mirror, root: str, epoch: int, lease_id: str
    ) -> None:
        self.root, self.epoch, self.mirror = root, epoch, mirror
        # It gives the blobs that a commit's events name. They are committed with its frames.
        self.before_append: BlobSource | None = None
        self._connections = connections
        self._fence = {"root": root, "epoch": epoch, "lease_id": lease_id}
        self._loss: str | None = None
        self._delivered: dict[str, Path] = {}  # the local file of each receipt
        self._delivering = threading.Lock()

    def is_lost(self) -> bool:
        with suppress(LogLost):
            self.check()
        return self._loss is not None

    def check(self) -> None:
        """Raise `LogLost` unless the tree is still this host's."""
        if not self.query(f"SELECT true FROM wakeline.trees WHERE {_HELD}"):
            raise self.lose()

    def deliver_mail(self) -> list[Path]:
        """Copy new mail into the local mailboxes, and return the logs whose mail still waits.

        The database keeps each piece until a later call, or the release, finds it logged. A host
        that has lost the tree gets none.
        """
        with self._delivering, suppress(LogLost):
            logged = self._logged_mail()
            rows = self.query(_MAIL, logged=logged, delivered=list(self._delivered))
            if not rows:  # A tree that is held has a row, even without mail.
                raise self.lose()
            for receipt in logged:
                del self._delivered[receipt]
            for receipt, number, project, session, data in (row for row in rows if row[0]):
                log = log_path(self.mirror.store, project, session)
                name = f"{number:020}-{self.epoch}"
                self._delivered[receipt] = Mailbox(log.parent).put(name, data)
            folders = dict.fromkeys(path.parents[1] for path in self._delivered.values())
            return [log_path(self.mirror.store, *folder.parts[-2:]) for folder in folders]
        return []

    def release(self, *, is_client: bool, has_failed: bool) -> None:
        """If the server cannot be told, the tree reads as hosted until it is taken again.

        Mail that is left makes the tree due, unless the worker has failed: the next one could fail
        in the same way, without end. Mail that came after the take has made the tree due itself.
        """
        with self._delivering, suppress(Unreachable):
            values = {
                "logged": self._logged_mail(),
                "is_client": is_client,
                "has_failed": has_failed,
            }
            self._connections.query(_RELEASE, self._fence | values)
        self.lose("this host has released it")
        self.mirror.note_release(self.root)

    def query(self, statement: str, **values: object) -> list[tuple[Any, ...]]:
        if self._loss:
            raise self.lose()
        try:
            return self._connections.query(statement, self._fence | values)
        except Unreachable as error:  # Nothing can follow a write whose outcome is unknown.
            raise self.lose(str(error)) from None

    def lose(self, cause: str = "another host has taken it over") -> LogLost:
        self._loss = self._loss or cause
        return LogLost(f"{self.root} has stopped on this machine: {self._loss}")

    def _logged_mail(self) -> list[str]:
        """Mail that went with its whole folder was not logged, so it is delivered again."""
        self._delivered = {r: path for r, path in self._delivered.items() if path.parent.exists()}
        return [receipt for receipt, path in self._delivered.items() if not path.exists()]


class StoredLog:
    """The `Storage` of a log in the database. Frames reach the mirror once they are committed."""

    def __init__(self, lease: Lease, path: Path) -> None:
        self._lease, self._path = lease, path
        self._names = {"session": path.parent.name, "project": path.parent.parent.name}
        self.length = self._checksum = 0
        self._hash = sha256()
        self._is_open = False

    @property
    def digest(self) -> bytes:
        return self._hash.digest()

    def create(self, data: bytes, events: Sequence[Event]) -> None:
        # Reading back could not tell an equal log that was there before from this one.
        if self._lease.query(_EXISTS, **self._names) or not self._store(_CREATE, data, events):
            raise FileExistsError
        self._lease.mirror.note_creation(self._path, self._lease.root)
        self._is_open = True

    def fetch(self) -> None:
        self._lease.mirror.pull_log(self._path)

    def open(self, length: int = -1) -> None:
        with disk.open_regular(self._path) as file:
            self._count(file.read(length))
        found = self._lease.query(_SET_OPEN, **self._names, open_epoch=self._lease.epoch)
        self._is_open = bool(found)
        if found != [(self.length, self._checksum)]:
            self._lease.check()
            raise WakelineError(f"{self._path.parent.name} is not a log of {self._lease.root}")

    def append(self, data: bytes, events: Sequence[Event]) -> None:
        if not data:
            self._lease.check()
        elif not self._store(_EXTEND, data, events):
            raise self._lease.lose(f"the database's log of {self._path.parent.name} has changed")

    def close(self) -> None:
        if self._is_open and self._names["session"] != self._lease.root:  # A root is never free.
            with suppress(WakelineError):
                self._lease.query(_SET_OPEN, **self._names, open_epoch=None)
        self._is_open = False

    def _store(self, change: str, data: bytes, events: Sequence[Event]) -> bool:
        """Returns False if the log is not as this writer left it."""
        lease, start = self._lease, self.length
        blobs = dict(lease.before_append(self._path, events)) if lease.before_append else {}
        if (size := len(data) + sum(map(len, blobs.values()))) > _SIZE_LIMIT:
            raise LogWriteError(
                f"a step of {lease.root} has {size >> 20} MiB of new files, and the database "
                f"takes at most {_SIZE_LIMIT >> 20} MiB at once"
            )
        frame = {**self._names, "end_offset": start + len(data), "data": data}
        is_stored = lease.query(
            _FENCE + change + (_BLOBS if blobs else "") + _FRAME,
            **frame,
            start=start,
            before=self._checksum,
            checksum=zlib.crc32(data, self._checksum),
            names=list(blobs),
            blobs=list(blobs.values()),
        )
        if not is_stored:  # A first attempt may have landed before its connection dropped.
            if not (found := lease.query(_READ_BACK, **frame)):
                raise lease.lose()
            if found != [(True,)]:
                return False
        self._count(data)
        with suppress(OSError, WakelineError):  # The commit stands, and a later one tries again.
            if not write_at(self._path, start, data, replace=start == 0):
                self.fetch()
        return True

    def _count(self, data: bytes) -> None:
        self.length += len(data)
        self._checksum = zlib.crc32(data, self._checksum)
        self._hash.update(data)
