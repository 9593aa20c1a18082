"""Answers, messages and cancels a session from another process. These functions block."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import storage
from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, NotFound, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import new_id
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.approvals import Question
from wakeline.projections.parking import is_parked
from wakeline.projections.tree import Tree
from wakeline.runtime.calls import answers
from wakeline.runtime.calls.approvals import Answer
from wakeline.runtime.session import mail

_STOP_PATIENCE = 10.0  # seconds; a host gives its commands time to end


def answer(
    store: Store,
    reference: str,
    given: Answer,
    *,
    whole: bool = False,
    typed: Sequence[str] = (),
    among: Sequence[tuple[Path, Question]] = (),
) -> tuple[Path, Question]:
    """`reference` is a question's id, or unless `whole`, a unique part. The first answer wins.

    `typed` has the choices for `ask_user_question` as a person writes them. `among` has open
    questions that the caller knows of already, which saves listing the store.
    """
    found = [(log, q) for log, q in among if q.id == reference] or [
        (log, q)
        for log, q in catalog.open_questions(store)
        if reference == q.id or (reference and not whole and reference in q.id)
    ]
    if len(found) > 1:
        raise UsageError(f"{reference!r} matches {len(found)} questions; give more of the id")
    if not found:
        kind = Conflict if catalog.was_asked(store, reference) else NotFound
        raise kind(
            f"no open question {reference!r}: unknown or already answered; see `wakeline inbox`"
        )
    ((log, question),) = found
    if typed:
        given = given._replace(answers=answers.read_choices(question, typed))
    answers.check(question, given)
    sent = replace(given.to(question.id), receipt=new_id())
    send(log, Mail(answer=sent))
    if (logged := _decision(log, question.id)) is None or logged.receipt != sent.receipt:
        by = f" by {logged.decided_by.name}" if logged and logged.decided_by else ""
        raise Conflict(f"{question.id} was settled first{by}; your answer did not count")
    return log, question


def cancel(log: Path, by: v.Decider) -> bool:
    """Returns whether there was anything to cancel."""
    members = list(catalog.tree_of(log).walk())
    # A live host stops its own children. Those that are parked have to be closed one by one.
    return bool([member for member in members if _cancel(member, by)])


def send(log: Path, letter: Mail) -> None:
    if not asyncio.run(mail.send(log, letter)):
        raise WakelineError(
            f"the process that is running {log.parent.name} does not respond; your request stays "
            "in the session's mailbox, and is logged when the session is next opened"
        )


def _cancel(member: Tree, by: v.Decider) -> bool:
    log = Path(member.summary.path)
    is_served_and_parked = member.facts.is_served and is_parked(catalog.tree_of(log))
    if not (is_locked(log.parent) or catalog.is_open(log) or is_served_and_parked):
        return False
    send(log, Mail(cancel=v.CancelRequested(new_id(), by)))
    deadline = time.monotonic() + _STOP_PATIENCE
    while is_locked(log.parent) and time.monotonic() < deadline:
        time.sleep(0.02)
        storage.refresh(log)
    return True


def _decision(log: Path, question_id: str) -> v.ApprovalDecided | None:
    payloads = (record.data for record in Reader(log, live=True) if isinstance(record, v.Event))
    answers = (data for data in payloads if isinstance(data, v.ApprovalDecided))
    return next((data for data in answers if data.id == question_id), None)
