"""The table of what was submitted. Prompts and the causes of refusals are here, not in Temporal.

A row is `queued` when a worker must look at it, and whoever makes it so then wakes its workflow.
If a client dies between the two, a worker finds the row among the `unsent`, and wakes it.
Each statement may be sent twice after a lost connection, and that does no harm.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from wakeline.batch.task import Task
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import new_id
from wakeline.events.postgres import Database


class Prompt(Struct, frozen=True):
    """It has an id, so that it is logged once however many workers read it."""

    text: str
    images: list[tuple[str, bytes]] = []  # each with its file's name
    id: str = field(default_factory=new_id)


class Order(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    task: Task
    flags: v.Flags = field(default_factory=v.Flags)
    prompt: Prompt | None = None  # of the latest resume, or the first one if it has images
    output_schema: Any = None
    plan: bool = False
    no_wait: bool = False


class Standing(NamedTuple):
    state: Literal["queued", "running", "ended"]
    status: str | None  # as the last worker left it
    refusal: str | None  # why that worker could not open the session

    @property
    def is_waiting(self) -> bool:
        return self.status == "waiting"


class Taken(NamedTuple):
    version: int  # It rises whenever the row is taken or submitted again.
    body: bytes
    retry_at: int | None  # A stopped session goes on if it has no more turns than this.
    is_cancelled: bool
    batch: str | None
    budget_usd: float | None
    failures: int

    @property
    def order(self) -> Order:
        return _decode(self.body)


class Orders:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, order: Order, queue: str, budget_usd: float | None = None) -> None:
        """This leaves a session that was submitted before as it is."""
        self._query(
            "INSERT INTO wakeline.orders (session, queue, body, batch, budget_usd)"
            " VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
            *(order.task.session, queue, msgspec.json.encode(order), order.task.batch, budget_usd),
        )

    def renew(self, order: Order, queue: str, turns: int) -> None:
        """Ask for another try at a session that has had this many turns."""
        self._query(
            "UPDATE wakeline.orders SET body = %s, queue = %s, retry_at = %s, state = 'queued',"
            " version = version + 1, status = NULL, refusal = NULL, is_cancelled = false,"
            " failures = 0, unsent_since = now() WHERE session = %s",
            *(msgspec.json.encode(order), queue, turns, order.task.session),
        )

    def unsent(self) -> list[tuple[str, str]]:
        """Return some sessions whose client should have woken them by now, with their queues."""
        return self._query(
            "SELECT session, queue FROM wakeline.orders"
            " WHERE unsent_since < now() - interval '5 seconds' LIMIT 100"
        )

    def mark_sent(self, session: str) -> None:
        self._query("UPDATE wakeline.orders SET unsent_since = NULL WHERE session = %s", session)

    def requeue(self, session: str) -> str | None:
        """Returns the session's queue, if it was ever submitted."""
        rows = self._query(
            "UPDATE wakeline.orders SET state = 'queued' WHERE session = %s RETURNING queue",
            session,
        )
        return rows[0][0] if rows else None

    def cancel(self, session: str) -> bool:
        """Withdraw what no worker has begun. Returns whether the order was still open."""
        rows = self._query(
            "UPDATE wakeline.orders SET is_cancelled = true, retry_at = NULL, status = 'cancelled',"
            " state = CASE version WHEN 0 THEN 'ended' ELSE state END"
            " WHERE session = %s AND state <> 'ended' RETURNING 1",
            session,
        )
        return bool(rows)

    def is_cancelled(self, session: str) -> bool:
        return bool(
            self._query(
                "SELECT 1 FROM wakeline.orders WHERE session = %s AND is_cancelled", session
            )
        )

    def matching(self, part: str) -> list[str]:
        statement = "SELECT session FROM wakeline.orders WHERE strpos(session, %s) > 0 LIMIT 2"
        rows = self._query(statement, part)
        return [session for (session,) in rows]

    def one_of_each_batch(self) -> list[str]:
        rows = self._query(
            "SELECT min(session) FROM wakeline.orders WHERE batch <> '' GROUP BY batch"
        )
        return [session for (session,) in rows]

    def tasks_of(self, batch: str) -> list[tuple[Task, bool]]:
        """Return each task of a batch, and whether a worker refused it."""
        statement = "SELECT body, refusal IS NOT NULL FROM wakeline.orders WHERE batch = %s"
        return [(_decode(body).task, refused) for body, refused in self._query(statement, batch)]

    def order_of(self, session: str) -> Order | None:
        rows = self._query("SELECT body FROM wakeline.orders WHERE session = %s", session)
        return _decode(rows[0][0]) if rows else None

    def standings(self, sessions: Sequence[str]) -> dict[str, Standing]:
        rows = self._query(
            "SELECT session, state, status, refusal FROM wakeline.orders WHERE session = ANY(%s)",
            list(sessions),
        )
        return {session: Standing(*rest) for session, *rest in rows}

    def take(self, session: str) -> Taken | None:
        """Returns None if there is nothing to do."""
        rows = self._query(
            "UPDATE wakeline.orders SET state = 'running', version = version + 1"
            " WHERE session = %s AND state <> 'ended'"
            " RETURNING version, body, retry_at, is_cancelled, batch, budget_usd, failures",
            session,
        )
        return Taken(*rows[0]) if rows else None

    def finish(self, session: str, taken: Taken, status: str, refusal: str | None) -> bool:
        """Returns False if the row was taken or renewed since. One that was requeued stays so."""
        rows = self._query(
            "UPDATE wakeline.orders SET status = %s, refusal = %s, retry_at = NULL, failures = 0,"
            " state = CASE state WHEN 'queued' THEN state ELSE 'ended' END, is_cancelled = false"
            " WHERE session = %s AND version = %s RETURNING 1",
            *(status, refusal, session, taken.version),
        )
        return bool(rows)

    def count_failure(self, session: str, taken: Taken) -> None:
        statement = "UPDATE wakeline.orders SET failures = %s WHERE session = %s"
        self._query(statement, taken.failures + 1, session)

    def set_budget(self, batch: str, budget_usd: float | None) -> None:
        self._query(
            "UPDATE wakeline.orders SET budget_usd = %s WHERE batch = %s", budget_usd, batch
        )

    def spend(self, session: str, usd: float) -> None:
        """Record what a tree has cost so far."""
        statement = (
            "UPDATE wakeline.orders SET spent_usd = %s WHERE session = %s AND spent_usd < %s"
        )
        self._query(statement, usd, session, usd)

    def budget_of(self, session: str) -> tuple[float, float | None]:
        """Return what the other trees of a session's batch have cost, and the batch's budget."""
        ((others, limit),) = self._query(
            "SELECT (SELECT coalesce(sum(spent_usd), 0) FROM wakeline.orders"
            " WHERE batch = own.batch AND session <> own.session), budget_usd"
            " FROM wakeline.orders AS own WHERE session = %s",
            session,
        )
        return others, limit

    def _query(self, statement: str, *values: object) -> list[Any]:
        return self._database.query(statement, values)


def _decode(body: bytes) -> Order:
    try:
        return msgspec.json.decode(body, type=Order)
    except msgspec.DecodeError as error:
        raise UsageError(f"this version of wakeline cannot read the task: {error}") from None
