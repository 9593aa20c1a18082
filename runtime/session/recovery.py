"""Closes what a crash or a cancellation left open. Repair only appends."""

import os
from contextlib import suppress
from itertools import chain
from pathlib import Path

from wakeline.events import disk
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Usage
from wakeline.events.position import OpenCall, Position
from wakeline.projections import catalog
from wakeline.projections.activity import written_path
from wakeline.runtime.session import results
from wakeline.runtime.session.log import Session
from wakeline.tools.system import processes

INTERRUPTED = v.EndReason("interrupted")
SUSPENDED = v.EndReason("suspended", message="its host stopped; it goes on when it is resumed")
CANCELLED = v.EndReason("aborted", reason=v.Cause("user"))

_UNKNOWN = (
    "The session was interrupted after this call started, so its outcome is unknown: it may have "
    "taken effect fully, in part or not at all. Check the current state before you repeat it."
)
_NOT_STARTED = (
    "The session was interrupted first, so this call never started and had no effect. "
    "Make it again if you still need it."
)
_STOPPED_FIRST = "The turn was interrupted first, so this call never started and had no effect."


def reopen(session: Session) -> None:
    """Make a log ready to continue. A step that waits for a person or a child stays open."""
    at = session.position
    if not _is_waiting(at):
        close(session, INTERRUPTED)
        session.append(v.EndSeed())
        return
    lost = [call for call in at.calls.values() if call.may_have_run and not call.child]
    for data in [*close_compaction(at), *(d for call in lost for d in close_call(at, call))]:
        session.append(data)


def repair_descendants(session: Session) -> None:
    """Mend torn tails. A child that was killed as its work ended would otherwise stay `crashed`."""
    logs = filter(None, map(session.store.log_of, session.state.family.own_ids))
    for member in chain.from_iterable(catalog.tree_of(log).summaries() for log in logs):
        if [part.code for part in member.damage] == ["torn-tail"]:
            with suppress(WakelineError), Session.open(Path(member.path), patience=0) as child:
                child.commit()


def halt(session: Session) -> None:
    """End cancelled work: for good, or, if the host is suspending, until the next resume."""
    if not session.is_suspending:
        close(session, CANCELLED)
    elif _is_waiting(session.position):
        session.seal()
    else:
        close(session, SUSPENDED)


def _is_waiting(at: Position) -> bool:
    return any(call.is_held or call.child for call in at.calls.values())


def end_a_turn(session: Session, reason: v.EndReason) -> None:
    """A status comes from a turn's end, so an empty turn is logged if none is open."""
    if not session.position.in_turn:
        session.append(v.TurnStart(session.position.turn + 1))
    close(session, reason)


def process_mark(session: Session, seq: int) -> str:
    """Names the processes that the event at `seq` started, so that a later host can find them."""
    return f"{session.header.id}:{seq}"


async def stop_leftovers(session: Session) -> None:
    """Stop the commands that have outlived a killed host, and remove its half-written files."""
    calls = [call for call in session.position.calls.values() if call.may_have_run]
    terms = session.state.terms
    cwd = terms.cwd(session.header) or ""
    for name in filter(None, (written_path(open_call.call) for open_call in calls)):
        with suppress(OSError, ValueError):  # The model may have named an impossible path.
            target = os.path.realpath(Path(cwd, os.path.expanduser(name)))
            disk.remove_temporaries(Path(target).parent)
    seqs = [call.seq for call in calls]
    seqs += [*session.state.jobs.seqs.values(), *session.state.hooks.running.values()]
    for seq in [*seqs, terms.open_setup, terms.open_smudge]:
        if seq is not None:
            await processes.stop(process_mark(session, seq))


def close(session: Session, reason: v.EndReason) -> None:
    if events := closers(session.position, reason):
        for data in events:
            session.append(data)
        session.seal()


def closers(at: Position, reason: v.EndReason) -> list[v.Payload]:
    """The events that end the open compaction, calls, step and turn."""
    events = close_compaction(at)
    for open_call in at.calls.values():
        events += close_call(at, open_call, is_cancelled=reason == CANCELLED)
    if at.in_step:
        events.append(v.StepEnd(at.turn, at.step))
    if at.in_turn:
        events.append(v.TurnEnd(at.turn, reason))
    return events


def close_compaction(at: Position) -> list[v.Payload]:
    start = at.compaction
    if start is None:
        return []
    return [
        v.CompactionEnd(start.compaction_id, start.turn, "interrupted", start.source_command_id)
    ]


def close_call(
    at: Position, open_call: OpenCall, uncertain: bool = False, is_cancelled: bool = False
) -> list[v.Payload]:
    """A call's start is synced before it runs, so the log tells whether it can have run.

    With `uncertain`, that part of the log may be lost. With `is_cancelled`, a person stopped
    the turn, so the model is not invited to make the call again.
    """
    call = open_call.call
    events: list[v.Payload] = []
    if open_call.seq is None:  # dsh takes a result without a `tool/call` only in its own words
        events.append(results.start(at, call))
    elif open_call.question and not open_call.answer:
        by = v.Decider("rule", "turn-ended")
        events.append(v.ApprovalDecided(open_call.question.id, "cancelled", by))
    if worker := open_call.worker:
        unknown = Usage(0, 0)  # what it cost
        events.append(
            v.WorkerEnded(id=worker.id, status="ABORTED", evidence=worker.evidence, usage=unknown)
        )
    if open_call.may_have_run or uncertain:
        return [*events, results.failure(at, call, _UNKNOWN, v.OUTCOME_UNKNOWN)]
    text = _STOPPED_FIRST if is_cancelled else _NOT_STARTED
    return [*events, results.failure(at, call, text, v.NOT_STARTED)]
