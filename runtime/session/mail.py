"""Gets mail from another process into a session's log, with or without a live host.

The sender posts it and then tries the lock. Whoever has the lock logs it, and a host looks once
more after unlocking, so nothing is left behind and no daemon is needed. For a log in a
database, a table stands for the mailbox, and the hold on its tree for the lock.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wakeline.events.errors import LogLost, LogWriteError, SessionBusy, WakelineError
from wakeline.events.mailbox import Mail, Mailbox
from wakeline.events.reader import refuse_if_foreign
from wakeline.events.storage import Delivery, Remote, refuse_if_mirrored, remote_of
from wakeline.events.vocabulary import Steered
from wakeline.projections import catalog
from wakeline.runtime.session import decisions, recovery
from wakeline.runtime.session.log import Observers, Session, Watcher

POLL = 0.025  # seconds; listing an empty folder is cheaper than starting a watcher
PATIENCE = 5.0

Steer = Callable[[Steered], object]  # logs a note for a run, and passes it to the tasks at work


class _Notices(Watcher):
    """Without a host, only the sender is there to hear what went wrong with its mail."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def on_notice(self, text: str) -> None:
        self.texts.append(text)


async def send(log: Path, mail: Mail) -> bool:
    """Returns False if the host has not logged the mail in time. It then stays in the mailbox."""
    refuse_if_foreign(log)
    deadline, notices = time.monotonic() + PATIENCE, _Notices()
    if (remote := remote_of(log)) is None:
        refuse_if_mirrored(log)
    elif not remote.is_hosted_here():
        return await _send_remotely(remote, log, mail, deadline)
    posted = Mailbox(log.parent).post(mail)
    try:
        while posted.exists() and time.monotonic() < deadline:
            await drain(log, Observers([notices]))
            await asyncio.sleep(POLL / 5)
    except WakelineError:
        posted.unlink(missing_ok=True)  # the sender is told that it failed
        raise
    if mail.answer and notices.texts:
        raise WakelineError(notices.texts[0])
    return not posted.exists()


async def _send_remotely(remote: Remote, log: Path, mail: Mail, deadline: float) -> bool:
    root, receipt = remote.root_of(log), remote.post(log, mail)
    while (is_pending := remote.is_pending(receipt)) and time.monotonic() < deadline:
        try:
            with remote.take(root, force=False) as lease:
                await deliver(lease)
        except (SessionBusy, LogLost):  # A worker has the tree, and logs the mail.
            await asyncio.sleep(POLL)
        except WakelineError:
            remote.withdraw(receipt)
            raise
    remote.pull(root)
    return not is_pending


async def deliver(lease: Delivery) -> None:
    """Fetch a tree's mail from its database, and log that of the sessions that are not open."""
    for log in lease.deliver_mail():
        await drain(log)


async def drain(log: Path, observers: Observers | None = None) -> None:
    """Log the mail of a session that has no host."""
    while Mailbox(log.parent).pending():
        try:
            session = Session.open(log, observers, patience=0)
        except SessionBusy:
            return
        with session:
            was_sealed = session.is_sealed
            if take_in(session):
                await recovery.stop_leftovers(session)
                end = recovery.end_a_turn if _waits_for_children(session) else recovery.close
                end(session, recovery.CANCELLED)
            elif was_sealed:
                session.seal()


def _waits_for_children(session: Session) -> bool:
    """A served session is cancelled as if its host had stayed, so its children cannot wake it."""
    terms = session.state.terms.latest
    is_served = bool(terms and terms.flags.served)
    return is_served and any(
        member.facts.in_turn for member in catalog.tree_of(session.path).walk()
    )


async def watch(session: Session, cancel: Callable[[], object], steer: Steer) -> None:
    """Log a hosted session's mail as it comes. This runs until it is cancelled."""
    while True:
        await asyncio.sleep(POLL)
        with suppress(LogWriteError):  # the mail stays, and the loop will meet the same error
            if take_in(session, steer):
                cancel()


def take_in(session: Session, steer: Steer | None = None) -> bool:
    """Log the pending mail. Returns whether the session is asked to stop."""
    mailbox, state, stop = Mailbox(session.path.parent), session.state, False
    for path in mailbox.pending():
        mail = mailbox.read(path)
        if mail is None:
            continue
        if mail.answer:
            decisions.record(session, mail.answer)
        if mail.message and not (state.run.started or state.inbox.knows(mail.message.id)):
            session.enqueue(mail.message, mail.queue)
        if mail.steer and mail.steer.id not in state.run.steerings:
            (steer or session.append)(mail.steer)
        if mail.cancel and mail.cancel.id not in state.terms.cancellations:
            session.append(mail.cancel)
            stop = True
        session.commit()
        path.unlink(missing_ok=True)
    return stop
