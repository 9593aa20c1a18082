"""Drives a session's children of every kind, stops them, and reports how their turns ended.

The parent's log names a child before the child's log exists. It marks each of the child's turns as
reported in the same frame as the report. So after any crash, the two logs say what is left to do.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import new_id
from wakeline.projections import catalog
from wakeline.projections.family import TASK, ChildRecord, Ending
from wakeline.projections.state import State
from wakeline.runtime.children import reports
from wakeline.runtime.children.factory import ChildFactory
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import SessionTree
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.setup.start import Opened


class ChildDriver(Protocol):
    session: Session
    task: asyncio.Task[None]
    turn_due: bool

    def prepare_to_suspend(self) -> None: ...
    def steer(self, note: v.UserMessage) -> None: ...


class ChildManager:
    def __init__(
        self,
        session: Session,
        setup: Setup,
        options: Options,
        tree: SessionTree,
        drive: Callable[[Opened], ChildDriver],
    ) -> None:
        self.session = session
        self.tree = tree
        observers = replace(session.observers, on_seal=self._on_seal)
        self.factory = ChildFactory(session, setup, options, observers)
        self.troubles: dict[str, str] = {}  # why a child could not be opened again, by its id
        self._drive = drive
        self._family = session.state.family
        self._drivers: dict[str, ChildDriver] = {}
        self._dismissed: set[str] = set()

    @property
    def working(self) -> list[str]:
        return [id_ for id_, child in self._drivers.items() if not child.session.is_closed]

    def start(self, record: v.ChildStarted, setup: Setup, first: Sequence[v.Payload]) -> None:
        self.drive(self.factory.create(record, setup, first))

    def drive(self, opened: Opened) -> None:
        self._dismissed.discard(child_id := opened.session.header.id)
        self._drivers[child_id] = self._drive(opened)

    def driver_of(self, child_id: str) -> ChildDriver | None:
        return self._drivers[child_id] if child_id in self.working else None

    def state_of(self, child_id: str) -> State:
        if driver := self.driver_of(child_id):
            return driver.session.state
        return catalog.state_of(self.session.store, child_id) or State()

    async def recover(self, is_root: bool) -> None:
        """Report the endings that a crash left unreported, and restart the children with work."""
        session = self.session
        for child in self._family.named.values():
            if child.kind == TASK:  # its node does this
                continue
            self.report(child, self.state_of(child.id))
            if catalog.session_has_work(session.store, child.id, as_child=True):
                try:
                    self.drive(self.factory.reopen(child.id, None))
                except WakelineError as error:
                    self.troubles[child.id] = f'{child.kind} "{child.name}" cannot go on: {error}'
                    session.notify(self.troubles[child.id])
        calls = session.position.calls.values()
        awaited = [self.troubles[c.child] for c in calls if c.child and c.child in self.troubles]
        if awaited and is_root:  # the call stays open until the user has mended the cause
            self.tree.park()
            await self.wait_for_all()
            raise UsageError(awaited[0])

    def report(self, child: ChildRecord, state: State) -> None:
        """Queue a notice for each ending of a child, unless a node or a call is waiting for it."""
        calls = self.session.position.calls.values()
        is_awaited = not child.background and any(call.child == child.id for call in calls)
        if child.kind != TASK and not (is_awaited and child.id not in self._family.reported):
            for ending in self._family.unreported(child.id, state.endings):
                self._give_notice(child, ending)

    async def dismiss(self, child_id: str) -> None:
        """Stop a child without a notice of the cancellation, since the caller knows of it."""
        self._dismissed.add(child_id)
        await self.stop([child_id])
        for ending in self._family.unreported(child_id, self.state_of(child_id).endings):
            if ending.reason.kind == "aborted":
                self.session.append(v.ChildReported(child_id, ending.turn))
            else:
                self._give_notice(self._family.children[child_id], ending)

    async def stop(self, child_ids: list[str]) -> None:
        tasks = [self._drivers[id_].task for id_ in self.working if id_ in child_ids]
        for task in tasks:
            task.cancel()
        # If this is cancelled, `gather` cancels them again and still waits for them.
        await asyncio.gather(*tasks, return_exceptions=True)
        for child_id in () if self.session.is_suspending else child_ids:
            await self._close_open_turns(child_id)

    def prepare_to_suspend(self) -> None:
        for child_id in self.working:
            self._drivers[child_id].prepare_to_suspend()

    async def wait_for_all(self) -> None:
        if tasks := [self._drivers[child_id].task for child_id in self.working]:
            await asyncio.wait(tasks)

    def _on_seal(self, child: Session) -> None:
        """A turn is reported only once its end is on the child's disk."""
        if child.header.id not in self._dismissed:
            self.report(self._family.children[child.header.id], child.state)

    def _give_notice(self, child: ChildRecord, ending: Ending) -> None:
        session, notice = self.session, reports.notice(child, ending)
        if not session.state.inbox.knows(notice.id):
            session.enqueue(notice, reports.queue_for(child))
        session.append(v.ChildReported(child.id, ending.turn))
        with suppress(LogWriteError):  # it stays staged, and the parent's next commit will fail
            session.commit()

    async def _close_open_turns(self, child_id: str) -> None:
        """Cancel the descendants that no driver here had: parked, crashed or hosted elsewhere."""
        log = self.session.store.log_of(child_id)
        for member in catalog.tree_of(log).walk() if log else ():
            if member.facts.in_turn:
                request = v.CancelRequested(new_id(), v.Decider("rule", "ancestor-stopped"))
                await mail.send(Path(member.summary.path), Mail(cancel=request))


async def report_to_parent(session: Session) -> None:
    """Report a child that was resumed alone. A parent without a host finds that on its resume."""
    origin, store = session.state.family.origin, session.store
    log = store.log_of(origin.parent) if origin and origin.kind != TASK else None
    if not (origin and log and is_locked(log.parent)):
        return
    parent = catalog.state_of(store, origin.parent)
    if parent and (child := parent.family.children.get(session.header.id)):
        for ending in parent.family.unreported(child.id, session.state.endings):
            notice = reports.notice(child, ending)
            await mail.send(log, Mail(message=notice, queue=reports.queue_for(child)))
