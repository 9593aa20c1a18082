"""Runs statements, and waits while the server is unreachable.

Each statement commits by itself, so a process that freezes holds no lock. A connection is lent for
one statement, so a process has only as many as it has ever used at once.
"""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg

from wakeline.events.errors import WakelineError
from wakeline.events.postgres import schema
from wakeline.events.postgres.address import Address

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]
Values = Sequence[object] | Mapping[str, object] | None

# Without these, a network that drops packets would hold up a statement for many minutes.
_DEFAULTS: dict[str, Any] = {
    "application_name": "wakeline",
    "connect_timeout": 4,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# The fence needs `read committed`: a statement that has waited for a row checks that row again.
_SETTINGS = """
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') <> 'remote_apply'
"""
# A lost connection, a standby, a deadlock, a lack of resources, and a shutdown.
_PASSING_STATES = ("08", "25006", "40", "53", "57")
# libpq gives no code for a refused login.
_REFUSED = re.compile("password|authentication|does not exist|pg_hba|certificate|invalid .* value")


class Unreachable(WakelineError):
    """The wait for the server was given up. The last statement may or may not have committed."""


class Connections:
    def __init__(
        self, address: Address, patience: float | None, notify: Callable[[str], object] | None
    ) -> None:
        self._address, self._patience = address, patience
        self._notify = notify or logging.getLogger("wakeline").warning
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self._gives_up = threading.Event()
        self._has_connected = self._has_said_down = self._is_closed = False

    def query(
        self, statement: str, values: Values = None, *, patience: float | None = None
    ) -> list[tuple[Any, ...]]:
        """The statement is sent again if the connection drops, so it must be safe to repeat."""

        def attempt() -> list[tuple[Any, ...]]:
            with self._returned(self._borrow()) as connection:
                cursor = connection.execute(statement, values, binary=True)
                return cursor.fetchall() if cursor.rownumber is not None else []

        return self._retry(attempt, self._patience if patience is None else patience)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lend a connection that has just answered. What runs on it is not repeated."""

        def attempt() -> Connection:
            connection = self._borrow()
            try:
                connection.execute("")
            except BaseException:
                self._give_back(connection)
                raise
            return connection

        try:
            with self._returned(self._retry(attempt, self._patience)) as connection:
                yield connection
        except psycopg.Error as error:
            raise self._error(error) from None

    def stop_waiting(self) -> None:
        self._gives_up.set()

    def close(self) -> None:
        """This also ends the statements that other threads are waiting for."""
        self._gives_up.set()
        with self._lock:
            self._is_closed = True
            for connection in self._lent:
                with (
                    suppress(OSError, psycopg.Error),
                    socket.socket(fileno=os.dup(connection.fileno())) as line,
                ):
                    line.shutdown(socket.SHUT_RDWR)
        self._drop_idle()

    def _retry(self, attempt: Callable[[], T], patience: float | None) -> T:
        began, pause, failures = time.monotonic(), 0.02, 0
        while True:
            try:
                result = attempt()
            except psycopg.Error as error:
                failure, failures = self._error(error), failures + 1
            else:
                if self._has_said_down:
                    self._say(is_down=False, text=f"the database {self._address} answers again")
                return result
            if not isinstance(failure, Unreachable):
                raise failure
            self._drop_idle()
            if patience is not None and time.monotonic() - began >= patience:
                raise failure
            if failures > 1:  # The first may be only an old connection, after a restart.
                if self._patience is None and not self._gives_up.is_set():
                    self._say(is_down=True, text=f"{failure}; sessions wait until it answers")
                if self._gives_up.wait(pause):
                    raise failure
                pause = min(pause * 2, 1.0)

    def _say(self, *, is_down: bool, text: str) -> None:
        with self._lock:
            is_news, self._has_said_down = self._has_said_down != is_down, is_down
        if is_news:
            self._notify(text)

    def _error(self, error: psycopg.Error) -> WakelineError:
        cause = self._address.describe(error)
        if error.sqlstate:
            may_pass = error.sqlstate.startswith(_PASSING_STATES)
        else:  # A login that has worked before may work again, so running sessions wait for it.
            is_refused = not self._has_connected and _REFUSED.search(str(error))
            may_pass = isinstance(error, psycopg.OperationalError) and not is_refused
        if may_pass:
            return Unreachable(f"cannot reach the database {self._address}: {cause}")
        return WakelineError(f"cannot use the database {self._address}: {cause}")

    def _borrow(self) -> Connection:
        with self._lock:
            if self._is_closed:
                raise Unreachable(f"the connection to the database {self._address} is closed")
            idle = self._idle.pop() if self._idle else None
        connection = idle or self._connect()
        with self._lock:
            self._lent.add(connection)
        return connection

    def _connect(self) -> Connection:
        parameters: dict[str, Any] = _DEFAULTS | self._address.parameters
        connection = psycopg.connect(autocommit=True, **parameters)
        try:
            connection.execute(_SETTINGS)
            schema.prepare(connection)
        except BaseException:
            connection.close()
            raise
        self._has_connected = True
        return connection

    @contextmanager
    def _returned(self, connection: Connection) -> Iterator[Connection]:
        try:
            yield connection
        finally:
            self._give_back(connection)

    def _give_back(self, connection: Connection) -> None:
        is_idle = connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
        with self._lock:
            self._lent.discard(connection)
            if is_idle and not self._is_closed:
                self._idle.append(connection)
                return
        connection.close()

    def _drop_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()
