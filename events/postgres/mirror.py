"""Keeps a store of ordinary log files equal to the database.

Processes share a mirror without a lock. Each writes only bytes that are committed, and writes them
at their own offset, so two writes of the same place are the same. Nothing is synced, because a file
is compared with the database's checksum whenever it is not as this mirror last saw it.
"""

import os
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from wakeline.events import changes, disk
from wakeline.events.errors import WakelineError
from wakeline.events.postgres.connections import Connections
from wakeline.events.storage import MIRROR_MARK
from wakeline.events.store import LOG_NAME, Store, session_key

_BATCH = 32 << 20  # bytes of frames that one statement fetches, unless one log has more
_COLUMNS = """
    session, project, root, length, checksum,
    lease_id IS NOT NULL AND (session = root OR open_epoch IS NOT DISTINCT FROM epoch)
"""
_LOGS = f"SELECT {_COLUMNS} FROM wakeline.logs JOIN wakeline.trees USING (root)"
# Transaction ids mean nothing in another server or a restored one, so the cursor names its own.
_NOW = """
    SELECT concat(extract(epoch FROM pg_postmaster_start_time()), '/',
                  'wakeline.trees'::regclass::oid, '/', inet_server_addr()),
           pg_current_snapshot()::text
"""
# Ids are given out before their commits, so "a higher id" would miss a commit that lands late.
_CHANGED = f"""{_LOGS}
    WHERE changed_xid >= pg_snapshot_xmin(%(seen)s::text::pg_snapshot)
    AND NOT pg_visible_in_snapshot(changed_xid, %(seen)s::text::pg_snapshot)
"""
_FRAMES = f"""
    SELECT {_COLUMNS}, (
        SELECT coalesce(string_agg(data, '' ORDER BY end_offset), '') FROM wakeline.frames
        WHERE frames.session = logs.session AND end_offset > wanted.start)
    FROM unnest(%s::text[], %s::bigint[]) AS wanted (session, start)
    JOIN wakeline.logs USING (session) JOIN wakeline.trees USING (root)
"""

Stamp = tuple[int, int, int]


class _Row(NamedTuple):
    session: str
    project: str
    root: str
    length: int
    checksum: int
    is_locked: bool


class _Copy(NamedTuple):
    """What a local file holds."""

    length: int = 0
    checksum: int = 0
    stamp: Stamp | None = None


class _Known(NamedTuple):
    row: _Row
    stamp: Stamp | None  # of the file, when it held just what the row describes


class _Cursor(msgspec.Struct):
    """The files with these stamps have every commit that `snapshot` saw."""

    server: str = ""
    snapshot: str = ""
    logs: dict[str, _Known] = {}


class Mirror:
    def __init__(self, connections: Connections, home: Path) -> None:
        self.store = Store(home / "sessions")
        self._query, self._saved = connections.query, home / MIRROR_MARK
        self._lock = threading.Lock()
        self._cursor = _Cursor()

    def root_of(self, session: str) -> str | None:
        known = self._cursor.logs.get(session)
        return known.row.root if known else None

    def is_locked(self, session: str) -> bool:
        known = self._cursor.logs.get(session)
        return bool(known and known.row.is_locked)

    def note_creation(self, log: Path, root: str) -> None:
        with self._lock:
            self._remember(_Row(log.parent.name, log.parent.parent.name, root, 0, 0, True), None)

    def note_release(self, root: str) -> None:
        with self._lock:
            for row, stamp in list(self._cursor.logs.values()):
                if row.root == root and row.is_locked:
                    self._remember(row._replace(is_locked=False), stamp)

    def forget(self, root: str) -> list[Path]:
        with self._lock:
            rows = [row for row, _ in self._cursor.logs.values() if row.root == root]
            for row in rows:
                del self._cursor.logs[row.session]
            return [self._path(row) for row in rows]

    def pull_all(self) -> None:
        with self._lock:
            self._make_folders()
            [(server, snapshot)] = self._query(_NOW)
            is_first = server != self._cursor.server
            seen = self._load(server) if is_first else self._cursor.snapshot
            # Files are listed before the query, so a log that is made meanwhile is not removed.
            doubted = self._doubted(all_of_them=not seen) if is_first else []
            rows = self._query(_CHANGED, {"seen": seen}) if seen else self._query(_LOGS)
            if seen and doubted:
                sessions = [log.parent.name for log in doubted]
                rows += self._query(f"{_LOGS} WHERE session = ANY(%s)", [sessions])
            self._update(rows, doubted)
            self._cursor.server, self._cursor.snapshot = server, snapshot
            if is_first and (rows or doubted or not seen):
                disk.write_private(self._saved, msgspec.json.encode(self._cursor))

    def pull_tree(self, root: str) -> list[Path]:
        """Returns the tree's logs."""
        with self._lock:
            self._make_folders()
            known = self._cursor.logs.get(key := session_key(root))
            local = self._path(known.row) if known else self.store.log_of(root)
            rows = self._query(f"{_LOGS} WHERE root = %s OR session = %s", [root, key])
            return self._update(rows, [local] if local else [])

    def pull_log(self, log: Path) -> None:
        with self._lock:
            self._make_folders()
            self._update(self._query(f"{_LOGS} WHERE session = %s", [log.parent.name]), [log])

    def _make_folders(self) -> None:
        if not (self._saved.exists() and self.store.root.is_dir()):
            self._cursor.server = ""
            disk.make_private_dirs(self.store.root)
            disk.write_private(self._saved, b"{}")

    def _load(self, server: str) -> str:
        """Take over what an earlier process knew. Returns its snapshot, if that is of use."""
        with suppress(OSError, ValueError):
            saved = msgspec.json.decode(self._saved.read_bytes(), type=_Cursor)
            if saved.server == server:
                self._cursor.logs = saved.logs
                return saved.snapshot
        return ""

    def _doubted(self, *, all_of_them: bool) -> list[Path]:
        stamps = {self._path(row): stamp for row, stamp in self._cursor.logs.values()}
        logs = {*stamps, *self.store.root.glob(f"*/*/{LOG_NAME}")}
        return [
            log for log in logs if all_of_them or not stamps.get(log) or stamps[log] != _stamp(log)
        ]

    def _update(self, found: list[tuple[object, ...]], doubted: Iterable[Path]) -> list[Path]:
        rows = {self._path(row): row for row in map(_Row._make, found)}
        for log in set(doubted) - rows.keys():
            log.unlink(missing_ok=True)
            self._cursor.logs.pop(log.parent.name, None)
            changes.announce(log, is_released=True)
        behind = []
        for row in rows.values():
            copy = self._copy_of(row)
            if (copy.length, copy.checksum) == (row.length, row.checksum):
                self._remember(row, copy.stamp)
            else:
                behind.append((row, copy))
        wrong = [row for batch in _batches(behind) for row in self._fetch(batch)]
        for batch in _batches([(row, _Copy()) for row in wrong]):
            for row in self._fetch(batch, replace=True):
                raise WakelineError(
                    f"the database's frames of {row.session} do not match their checksum; "
                    "restore the database from a backup"
                )
        return list(rows)

    def _fetch(self, batch: list[tuple[_Row, _Copy]], replace: bool = False) -> list[_Row]:
        """Extend each copy. Returns the logs whose copy is not a start of what is stored."""
        copies, wrong = {row.session: copy for row, copy in batch}, []
        starts = [copy.length for copy in copies.values()]
        for *columns, frames in self._query(_FRAMES, [list(copies), starts]):
            row = _Row._make(columns)
            copy, log = copies[row.session], self._path(row)
            new = frames[len(frames) - (row.length - copy.length) :]  # A copy may end in a frame.
            if (copy.length + len(new), zlib.crc32(new, copy.checksum)) != row[3:5]:
                wrong.append(row)
                continue
            if row.is_locked:  # A reader must not find an open turn without its host.
                self._remember(row, None)
            if not write_at(log, copy.length, new, replace=replace):
                wrong.append(row)
                continue
            stamp = _stamp(log)
            self._remember(row, stamp if stamp and stamp[0] == row.length else None)
        return wrong

    def _copy_of(self, row: _Row) -> _Copy:
        log, known = self._path(row), self._cursor.logs.get(row.session)
        if (stamp := _stamp(log)) is None:
            return _Copy()
        if known and known.stamp == stamp:
            return _Copy(known.row.length, known.row.checksum, stamp)
        data = log.read_bytes()
        return _Copy(len(data), zlib.crc32(data), stamp)

    def _remember(self, row: _Row, stamp: Stamp | None) -> None:
        if self._cursor.logs.get(row.session) != (row, stamp):
            self._cursor.logs[row.session] = _Known(row, stamp)
            changes.announce(self._path(row), is_released=not row.is_locked)

    def _path(self, row: _Row) -> Path:
        return log_path(self.store, row.project, row.session)


def log_path(store: Store, project: str, session: str) -> Path:
    if any(name in ("", ".", "..") or "/" in name for name in (project, session)):
        raise WakelineError(f"the database names a log outside the store: {project}/{session}")
    return store.root / project / session / LOG_NAME


def write_at(log: Path, offset: int, data: bytes, *, replace: bool = False) -> bool:
    """Write committed bytes. Returns False if the file lacks those that come before them."""
    if offset == 0 and (replace or not log.exists()):
        log.parent.parent.mkdir(0o700, exist_ok=True)
        log.parent.mkdir(0o700, exist_ok=True)
        temporary = disk.temporary_beside(log)  # A reader must not find an empty log.
        try:
            temporary.touch(0o600)
            temporary.write_bytes(data)
            with suppress(FileExistsError):
                (os.replace if replace else os.link)(temporary, log)
                return True
        finally:
            temporary.unlink(missing_ok=True)
    try:
        fd = os.open(log, os.O_WRONLY)
    except FileNotFoundError:
        return False
    try:
        if os.fstat(fd).st_size < offset:
            return False
        os.lseek(fd, offset, os.SEEK_SET)
        disk.write_all(fd, data)
    finally:
        os.close(fd)
    return True


def _stamp(log: Path) -> Stamp | None:
    try:
        found = log.stat()
    except FileNotFoundError:
        return None
    return found.st_size, found.st_mtime_ns, found.st_ino


def _batches(wanted: list[tuple[_Row, _Copy]]) -> Iterator[list[tuple[_Row, _Copy]]]:
    batch, size = [], 0
    for row, copy in wanted:
        batch.append((row, copy))
        size += max(row.length - copy.length, 0)
        if size >= _BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
