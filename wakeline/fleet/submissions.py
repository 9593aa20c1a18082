"""The table of what was submitted. Prompts and the causes of refusals are here, not in Temporal.

A row is `queued` when a worker must look at it, and whoever makes it so then wakes its workflow.
If a client dies between the two, a worker finds the row among the `unsent`, and wakes it.
Each statement may be sent twice after a lost connection, and that does no harm.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from wakeline.batch.task import Task
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import new_id
from wakeline.events.postgres import Database

_NOT_BEGUN = """
    state = 'queued' AND NOT EXISTS (SELECT FROM wakeline.logs WHERE session = submissions.session)
"""


class Prompt(Struct, frozen=True):
    """It has an id, so that it is logged once however many workers read it."""

    text: str
    images: list[tuple[str, bytes]] = []  # each with its file's name
    id: str = field(default_factory=new_id)


class Submission(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    task: Task
    flags: v.Flags = field(default_factory=v.Flags)
    prompt: Prompt | None = None  # of the latest resume, or the first one if it has images
    output_schema: Any = None
    plan: bool = False
    no_wait: bool = False


class _OnlyTask(Struct):
    """A listing reads this much of a submission, also of one from a newer version."""

    task: Task


class QueueEntry(NamedTuple):
    state: Literal["queued", "running", "ended"]
    status: str | None  # as the last worker left it
    error: str | None  # why that worker could not open the session, or why it was withdrawn

    @property
    def is_waiting(self) -> bool:
        return self.status == "waiting"


class Claim(NamedTuple):
    version: int  # It rises whenever the row is taken or submitted again.
    body: bytes
    retry_up_to_turn: int | None  # A stopped session with no more turns than this continues.
    is_cancelled: bool
    budget_usd: float | None
    failures: int

    @property
    def submission(self) -> Submission:
        return _decode(self.body)


class Submissions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, submission: Submission, queue: str, budget_usd: float | None = None) -> None:
        """This leaves a session that was submitted before as it is."""
        self._query(
            "INSERT INTO wakeline.submissions (session, queue, body, batch, budget_usd)"
            " VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
            *(
                submission.task.session,
                queue,
                msgspec.json.encode(submission),
                submission.task.batch,
                budget_usd,
            ),
        )

    def renew(
        self, submission: Submission, queue: str, turns: int, budget_usd: float | None = None
    ) -> None:
        """Ask for another try at a session that has had this many turns.

        It is held to its batch's budget only if that is given.
        """
        self._query(
            "UPDATE wakeline.submissions SET body = %s, queue = %s, retry_up_to_turn = %s,"
            " budget_usd = %s, state = 'queued', submitted_at = now(),"
            " version = version + 1, status = NULL, error = NULL, is_cancelled = false,"
            " failures = 0, unsent_since = now() WHERE session = %s",
            *(msgspec.json.encode(submission), queue, turns, budget_usd, submission.task.session),
        )

    def unsent(self) -> list[tuple[str, str]]:
        """Return some sessions whose client should have woken them by now, with their queues."""
        return self._query(
            "SELECT session, queue FROM wakeline.submissions"
            " WHERE unsent_since < now() - interval '5 seconds' LIMIT 100"
        )

    def mark_sent(self, session: str) -> None:
        self._query(
            "UPDATE wakeline.submissions SET unsent_since = NULL WHERE session = %s", session
        )

    def requeue(self, session: str) -> str | None:
        """Returns the session's queue, if it was ever submitted."""
        rows = self._query(
            "UPDATE wakeline.submissions SET state = 'queued' WHERE session = %s RETURNING queue",
            session,
        )
        return rows[0][0] if rows else None

    def cancel(self, session: str) -> bool:
        """Withdraw what no worker has begun. Returns whether the submission was still open."""
        rows = self._query(
            "UPDATE wakeline.submissions SET is_cancelled = true, retry_up_to_turn = NULL,"
            " status = 'cancelled',"
            f" state = CASE WHEN version = 0 OR {_NOT_BEGUN} THEN 'ended' ELSE state END"
            " WHERE session = %s AND state <> 'ended' RETURNING 1",
            session,
        )
        return bool(rows)

    def withdraw_others(self, batch: str, kept: Sequence[str]) -> list[Task]:
        """Cancel the other tasks of a batch that no worker has begun, and return them.

        Each gets a cause, like a task that was refused, so it runs if its row comes back.
        """
        rows = self._query(
            "UPDATE wakeline.submissions SET state = 'ended', status = 'cancelled',"
            " error = 'its row was edited or removed', is_cancelled = true, version = version + 1"
            f" WHERE batch = %s AND session <> ALL(%s) AND {_NOT_BEGUN} RETURNING body",
            *(batch, list(kept)),
        )
        return [_decode(body).task for (body,) in rows]

    def is_cancelled(self, session: str) -> bool:
        return bool(
            self._query(
                "SELECT 1 FROM wakeline.submissions WHERE session = %s AND is_cancelled", session
            )
        )

    def matching(self, part: str) -> list[str]:
        statement = "SELECT session FROM wakeline.submissions WHERE strpos(session, %s) > 0 LIMIT 2"
        rows = self._query(statement, part)
        return [session for (session,) in rows]

    def last(self) -> str | None:
        """Return the session that was submitted or resumed last."""
        statement = "SELECT session FROM wakeline.submissions ORDER BY submitted_at DESC LIMIT 1"
        return next((session for (session,) in self._query(statement)), None)

    def listed(self, session: str | None = None) -> Iterator[tuple[Task, QueueEntry, datetime]]:
        """Yield all tasks, or one, each with the time of its submission."""
        rows = self._query(
            "SELECT body, submitted_at, state, status, error FROM wakeline.submissions"
            " WHERE session = coalesce(%s, session)",
            session,
        )
        for body, submitted_at, *entry in rows:
            with suppress(msgspec.DecodeError):  # One bad row must not hide the others.
                task = msgspec.json.decode(body, type=_OnlyTask).task
                yield task, QueueEntry(*entry), submitted_at

    def one_of_each_batch(self) -> list[str]:
        rows = self._query(
            "SELECT min(session) FROM wakeline.submissions WHERE batch <> '' GROUP BY batch"
        )
        return [session for (session,) in rows]

    def tasks_of(self, batch: str) -> list[tuple[Task, bool]]:
        """Return each task of a batch, and whether it was refused or withdrawn."""
        statement = "SELECT body, error IS NOT NULL FROM wakeline.submissions WHERE batch = %s"
        return [(_decode(body).task, refused) for body, refused in self._query(statement, batch)]

    def submission_of(self, session: str) -> Submission | None:
        rows = self._query("SELECT body FROM wakeline.submissions WHERE session = %s", session)
        return _decode(rows[0][0]) if rows else None

    def entries(self, sessions: Sequence[str]) -> dict[str, QueueEntry]:
        rows = self._query(
            "SELECT session, state, status, error FROM wakeline.submissions"
            " WHERE session = ANY(%s)",
            list(sessions),
        )
        return {session: QueueEntry(*rest) for session, *rest in rows}

    def take(self, session: str) -> Claim | None:
        """Returns None if there is nothing to do."""
        rows = self._query(
            "UPDATE wakeline.submissions SET state = 'running', version = version + 1"
            " WHERE session = %s AND state <> 'ended'"
            " RETURNING version, body, retry_up_to_turn, is_cancelled, budget_usd, failures",
            session,
        )
        return Claim(*rows[0]) if rows else None

    def finish(self, session: str, claim: Claim, status: str, error: str | None) -> bool:
        """Returns False if the row was taken or renewed since. One that was requeued stays so."""
        rows = self._query(
            "UPDATE wakeline.submissions SET status = %s, error = %s,"
            " retry_up_to_turn = NULL, failures = 0,"
            " state = CASE state WHEN 'queued' THEN state ELSE 'ended' END, is_cancelled = false"
            " WHERE session = %s AND version = %s RETURNING 1",
            *(status, error, session, claim.version),
        )
        return bool(rows)

    def count_failure(self, session: str, claim: Claim) -> None:
        statement = "UPDATE wakeline.submissions SET failures = %s WHERE session = %s"
        self._query(statement, claim.failures + 1, session)

    def set_budget(self, batch: str, budget_usd: float | None) -> None:
        self._query(
            "UPDATE wakeline.submissions SET budget_usd = %s WHERE batch = %s", budget_usd, batch
        )

    def spend(self, session: str, usd: float) -> None:
        """Record what a tree has cost so far."""
        statement = (
            "UPDATE wakeline.submissions SET spent_usd = %s WHERE session = %s AND spent_usd < %s"
        )
        self._query(statement, usd, session, usd)

    def budget_of(self, session: str) -> tuple[float, float | None]:
        """Return what the other trees of a session's batch have cost, and the batch's budget."""
        ((others, limit),) = self._query(
            "SELECT (SELECT coalesce(sum(spent_usd), 0) FROM wakeline.submissions"
            " WHERE batch = own.batch AND session <> own.session), budget_usd"
            " FROM wakeline.submissions AS own WHERE session = %s",
            session,
        )
        return others, limit

    def _query(self, statement: str, *values: object) -> list[Any]:
        return self._database.query(statement, values)


def _decode(body: bytes) -> Submission:
    try:
        return msgspec.json.decode(body, type=Submission)
    except msgspec.DecodeError as error:
        raise UsageError(f"this version of wakeline cannot read the task: {error}") from None
