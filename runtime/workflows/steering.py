"""Gets a note to a run from anywhere, and tells whether a task took it."""

from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.changes import is_watched
from wakeline.events.errors import Conflict, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import new_id
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.parking import is_parked
from wakeline.projections.state import Overview
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.session import mail
from wakeline.runtime.workflows import prompts


async def steer(
    log: Path,
    note: str,
    source: Literal["agent", "cli", "telegram", "api"],
    note_id: str | None = None,
) -> None:
    """A note whose id is in the log already is not delivered again."""
    if not note.strip():
        raise UsageError("the note is empty")
    sent = v.Steered(note_id or new_id(), note, source)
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
    elif visits := _parked_tasks(log):
        # A task gets the notes for its visit when it is woken.
        await mail.send(log, Mail(steer=replace(sent, visits=visits)))
        return
    raise Conflict(
        "conflict: no task of a run is at work there, so there is nothing to steer; "
        "gates and questions take no notes"
    )


def _parked_tasks(log: Path) -> tuple[str, ...]:
    """Return the visits whose tasks wait for a person, in a run that a live server will wake."""
    store = Store.around(log)
    if not is_watched(store.root) or not (tree := catalog.tree_of(log)).facts.is_served:
        return ()
    waiting = {child.summary.id for child in tree.children if is_parked(child)}
    catalog.fold_log(Reader(log), seen := Overview())
    started = (visit.started for visit in seen.run.visits.values() if not visit.ended)
    return tuple(one.id for one in started if one.type == "task" and one.child in waiting)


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
