"""Gets a note to a run from anywhere, and tells whether a task took it."""

from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import new_id
from wakeline.events.reader import Reader
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.session import mail
from wakeline.runtime.workflows import prompts


async def steer(log: Path, note: str, source: Literal["agent", "cli", "telegram", "api"]) -> None:
    if not note.strip():
        raise UsageError("the note is empty")
    sent = v.Steered(new_id(), note, source)
    if is_locked(log.parent):
        if not await mail.send(log, Mail(steer=sent)):
            raise WakelineError(
                "the run's host does not take its mail; the note stays in its mailbox"
            )
        logged = (record.data for record in Reader(log, live=True) if isinstance(record, v.Event))
        if any(
            isinstance(data, v.Steered) and data.id == sent.id and data.visits for data in logged
        ):
            return
    raise Conflict("conflict: no task of a run is at work there, so there is nothing to steer")


def deliver(children: ChildManager, steered: v.Steered) -> None:
    """The host's side: log the note, and pass it to the tasks that are at work."""
    session, at_work = children.session, {}
    for visit in session.state.run.visits.values():
        driver = children.driver_of(visit.started.child or "")
        if driver and visit.started.type == "task":
            state = driver.session.state
            if driver.turn_due or (state.progress.in_turn and not state.turn.finished):
                at_work[visit.started.id] = driver
    session.append(replace(steered, visits=tuple(at_work)))
    session.commit()
    for driver in at_work.values():
        driver.steer(prompts.note(steered))
