"""A fleet's database, with its mirror on this machine. Every method blocks, in any thread."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

from wakeline.events import disk, jsontext, storage
from wakeline.events.errors import NotFound, SessionBusy, UsageError
from wakeline.events.lock import LOCK_NAME, try_lock
from wakeline.events.mailbox import Mail
from wakeline.events.postgres.address import Address
from wakeline.events.postgres.connections import Connection, Connections, Values
from wakeline.events.postgres.lease import Lease, StoredLog
from wakeline.events.postgres.mirror import Mirror
from wakeline.events.remote_files import RemoteFiles

# A lease belongs to the code inside its block, and not to the process. So a host that has lost its
# tree cannot write under the lease of a later host in the same process.
_leases = ContextVar[tuple[Lease, ...]]("leases", default=())

# Sent again after a dropped connection, it finds its own `lease_id`, and raises the epoch once.
_TAKE = """
    INSERT INTO wakeline.trees AS tree (root, epoch, lease_id, assigned_at)
    VALUES (%(root)s, 1, %(lease_id)s, %(assigned_at)s)
    ON CONFLICT (root) DO UPDATE
    SET lease_id = excluded.lease_id, changed_xid = excluded.changed_xid,
        epoch = tree.epoch + (tree.lease_id IS DISTINCT FROM excluded.lease_id)::int,
        assigned_at = greatest(tree.assigned_at, excluded.assigned_at)
    WHERE (%(force)s OR tree.lease_id IS NULL OR tree.lease_id = excluded.lease_id)
    AND (excluded.assigned_at < tree.assigned_at) IS NOT true
    RETURNING epoch
"""
_POST = """
    WITH tree AS (
        UPDATE wakeline.trees SET wakes_requested = wakes_requested + 1
        WHERE root = %(root)s RETURNING root)
    INSERT INTO wakeline.mail (receipt, root, session, data)
    SELECT %(receipt)s, root, %(session)s, %(data)s FROM tree ON CONFLICT DO NOTHING
"""


class Database:
    """It connects when it is first used.

    `home` is the user's own, and `self.home` is the mirror inside it. While the server is
    unreachable, methods wait and tell `notify` once. With `patience`, they raise `Unreachable`
    after that many seconds instead.

    The processes of a home share one mirror. With `is_private`, no other process uses this one's
    until it is closed, so it can `forget` trees.
    """

    def __init__(
        self,
        url: str,
        home: Path,
        *,
        patience: float | None = None,
        notify: Callable[[str], object] | None = None,
        is_private: bool = False,
    ) -> None:
        self.address = Address(url)
        self.home = Path(os.path.realpath(home / storage.MIRRORS / self.address.digest))
        self._claim: int | None = None
        if is_private:
            self.home, self._claim = _claim_folder(self.home)
        self._connections = Connections(self.address, patience, notify)
        self._mirror = Mirror(self._connections, self.home)
        self.store = self._mirror.store
        self.files: RemoteFiles | None = None  # The fleet sets it.
        storage.remotes.append(self)

    def __repr__(self) -> str:
        return str(self.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stop_waiting(self) -> None:
        """From now on, give up at once if the server is unreachable. Hosts then get `LogLost`."""
        self._connections.stop_waiting()

    def close(self) -> None:
        with suppress(ValueError):
            storage.remotes.remove(self)
        self._connections.close()
        if self._claim is not None:
            os.close(self._claim)
            self._claim = None

    def query(self, statement: str, values: Values = None) -> list[tuple[Any, ...]]:
        """Run a statement that is safe to repeat, and return its rows."""
        return self._connections.query(statement, values)

    def ping(self, patience: float) -> None:
        """Raise `Unreachable` if the server has not answered after trying for that many seconds."""
        self._connections.query("SELECT 1", patience=patience)

    def connection(self) -> AbstractContextManager[Connection]:
        """Lend a connection in autocommit mode. If it drops in the block, that is `Unreachable`."""
        return self._connections.connection()

    # Reading

    def pull(self, root: str | None = None) -> None:
        """Mirror the new frames of one tree or of all, and learn which logs have a host."""
        if root is None:
            self._mirror.pull_all()
        else:
            self._mirror.pull_tree(root)

    def forget(self, root: str) -> list[Path]:
        """Stop tracking a tree's logs, and return their folders for the caller to remove."""
        return [log.parent for log in self._mirror.forget(root)]

    def mirrors(self, path: Path) -> bool:
        return path.is_relative_to(self.store.root)

    def root_of(self, log: Path) -> str:
        """Return the id of the root of a log's tree."""
        if root := self._mirror.root_of(log.parent.name):
            return root
        for (root,) in self.query(
            "SELECT root FROM wakeline.logs WHERE session = %s", [log.parent.name]
        ):
            return str(root)
        raise NotFound(f"no session {log.parent.name!r} in {self}")

    def is_locked(self, folder: Path) -> bool | None:
        """Whether a session had a host at the last pull. For its own host, the lock file tells."""
        return None if self.is_hosted_here() else self._mirror.is_locked(folder.name)

    def blobs(self, root: str, prefix: str = "") -> list[str]:
        """Return the names of a tree's blobs, in the order in which they were first stored."""
        rows = self.query(
            "SELECT name FROM wakeline.blobs WHERE root = %s AND starts_with(name, %s) "
            "ORDER BY number",
            [root, prefix],
        )
        return [name for (name,) in rows]

    def blob(self, root: str, name: str) -> bytes:
        for (data,) in self.query(
            "SELECT data FROM wakeline.blobs WHERE root = %s AND name = %s", [root, name]
        ):
            return bytes(data)
        raise NotFound(f"{self} has no {name} for {root}")

    # Hosting

    @contextmanager
    def take(
        self, root: str, *, force: bool = True, assigned_at: datetime | None = None
    ) -> Iterator[Lease]:
        """Shut out any earlier host of a tree, pull it, and hold it until the block ends.

        The tree's logs can be written in the block, and in the asyncio tasks and `to_thread` calls
        that start there. So enter it in the thread that hosts the tree.

        A client passes `force=False`. It gets `SessionBusy` if the tree has a host, and the tree
        is due afterwards.

        A worker passes the time at which the queue gave it the tree. If it was held up until
        the tree went to a later worker, it gets `SessionBusy`, and does not interrupt that one.
        """
        lease_id = os.urandom(12).hex()
        taken = self.query(
            _TAKE, {"root": root, "lease_id": lease_id, "force": force, "assigned_at": assigned_at}
        )
        if not taken:
            raise SessionBusy(
                f"session {root} is busy: a worker or a command such as `merge` holds it, or was "
                "killed while it did; wait, or free it with `wakeline cancel`"
            )
        lease = Lease(self._connections, self._mirror, root, taken[0][0], lease_id)
        outer = _leases.get()
        _leases.set((*outer, lease))
        has_failed = True
        try:
            for log in self._mirror.pull_tree(root):
                # An earlier host may be frozen on this machine, with its lock on the old file.
                log.with_name(LOCK_NAME).unlink(missing_ok=True)
            yield lease
            has_failed = False
        finally:
            _leases.set(outer)
            lease.release(is_client=not force, has_failed=has_failed)

    def is_hosted_here(self) -> bool:
        """Whether the caller is inside a `take`."""
        return self._lease() is not None

    def storage(self, log: Path) -> StoredLog:
        if lease := self._lease():
            return StoredLog(lease, log)
        raise storage.only_the_fleet_writes(log)

    def _lease(self) -> Lease | None:
        own = (one for one in reversed(_leases.get()) if one.mirror.store.root == self.store.root)
        return next(own, None)

    # Mail

    def post(self, log: Path, mail: Mail) -> str:
        """Leave mail for whoever holds the tree next, make the tree due, and return a receipt."""
        if mail.answer and mail.answer.for_project:
            raise UsageError(
                "only a fleet worker's own config can allow a command for a whole project; allow "
                "the call once, or for the rest of the session"
            )
        receipt = os.urandom(12).hex()
        place = {"root": self.root_of(log), "session": log.parent.name}
        self.query(_POST, {**place, "receipt": receipt, "data": jsontext.encode(mail)})
        return receipt

    def is_pending(self, receipt: str) -> bool:
        return bool(self.query("SELECT true FROM wakeline.mail WHERE receipt = %s", [receipt]))

    def withdraw(self, receipt: str) -> None:
        self.query("DELETE FROM wakeline.mail WHERE receipt = %s", [receipt])

    def due(self) -> list[tuple[str, int]]:
        """Return the roots that clients have given work, each with its mark for `clear_due`."""
        rows = self.query(
            "SELECT root, wakes_requested FROM wakeline.trees WHERE wakes_requested > wakes_sent"
        )
        return [(root, mark) for root, mark in rows]

    def clear_due(self, root: str, mark: int) -> None:
        """A tree that got more work after `mark` was read stays due."""
        self.query(
            "UPDATE wakeline.trees SET wakes_sent = %(mark)s "
            "WHERE root = %(root)s AND wakes_sent < %(mark)s",
            {"root": root, "mark": mark},
        )


def _claim_folder(shared: Path) -> tuple[Path, int]:
    """Lock the first free folder beside the shared one. A restarted worker gets its old one."""
    number = count(1)
    while True:
        disk.make_private_dirs(folder := shared.with_name(f"{shared.name}-{next(number)}"))
        if try_lock(fd := os.open(folder, os.O_RDONLY), fcntl.LOCK_EX):
            return folder, fd
        os.close(fd)


def database_of(path: Path) -> Database | None:
    """Return the open database whose mirror holds this path."""
    remote = storage.remote_of(path)
    return remote if isinstance(remote, Database) else None
