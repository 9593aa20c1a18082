"""A session's own children: starts them, speaks to them, stops them, and hears how they ended.

The parent's log names a child before the child's log exists, and marks each of its turns as
reported together with the report. So after any crash, the two logs say what is still to do.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, SessionBusy, UsageError, WakelineError
from wakeline.events.mailbox import Mail
from wakeline.events.messages import new_id
from wakeline.events.store import Store
from wakeline.projections.family import SUBAGENT, TASK, ChildRecord, Ending
from wakeline.projections.state import State
from wakeline.runtime.children import reports, stored
from wakeline.runtime.children.factory import ChildFactory, Opened, first_events
from wakeline.runtime.children.origins import origin_of
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import SessionTree
from wakeline.runtime.setup.resolve import Setup
from wakeline.tools.builtin.subagents import Delegation, Listed, Offered, Outcome
from wakeline.tools.contract import ToolError


class Running(Protocol):
    turn_due: bool

    @property
    def session(self) -> Session: ...

    @property
    def task(self) -> asyncio.Task[None]: ...

    def prepare_to_suspend(self) -> None: ...
    def steer(self, note: v.UserMessage) -> None: ...


class ChildManager:
    def __init__(
        self,
        session: Session,
        setup: Setup,
        tree: SessionTree,
        factory: ChildFactory,
        drive: Callable[[Opened], Running],
        parent: Session | None,
    ) -> None:
        self._session = session
        self._setup = setup
        self._tree = tree
        self.factory = factory
        self._drive = drive
        self._parent = parent
        self._store = Store.around(session.path)
        self._family = session.state.family
        self._running: dict[str, Running] = {}
        self._troubles: dict[str, str] = {}  # why a child could not be opened again

    @property
    def working(self) -> list[str]:
        return [id_ for id_, child in self._running.items() if not child.session.is_closed]

    # What the tools ask for

    def templates(self) -> list[Offered]:
        return [Offered(t.id, t.name, t.description) for t in self._setup.config.templates]

    async def delegate(self, call_id: str, asked: Delegation) -> Outcome:
        """A call that is taken up again after a crash or a park finds the child that it started."""
        started = self._session.position.calls[call_id].child
        child_id = started or f"session-{new_id()}"
        if started is None or self._store.log_of(child_id) is None:
            self._create(child_id, call_id, asked, announced=started is not None)
        if asked.run_in_background:
            return Outcome(
                child_id, f'subagent "{asked.name}" started. You will be told when it ends.'
            )
        state = self.state_of(child_id)
        await self._tree.wait(
            self._session.header.id, lambda: bool(state.endings.all) or child_id not in self.working
        )
        if not state.endings.all:
            stopped = f'subagent "{asked.name}" was stopped before it finished.'
            raise ToolError(self._troubles.get(child_id, stopped))
        ending = state.endings.all[0]
        self._session.append(v.ChildReported(child_id, ending.turn))
        for later in self._family.unreported(child_id, state.endings):
            self._give_notice(self._family.children[child_id], later)
        text = "\n".join(reports.report(asked.name, ending))
        if ending.reason.kind != "completed":
            raise ToolError(text)
        return Outcome(child_id, text)

    def listing(self) -> list[Listed]:
        return [
            Listed(name, child.template or "", self._status(child.id))
            for name, child in self._family.named.items()
            if child.kind == SUBAGENT
        ]

    async def message(self, name: str, text: str) -> None:
        child, message = self._named(name), reports.from_parent(self._session.header.id, text)
        if child.id in self.working:
            running = self._running[child.id]
            if not running.task.done():
                running.turn_due |= not running.session.position.in_turn
                running.session.enqueue(message)
                running.session.commit()
                return
            await _ended([running.task])  # its log is about to be closed
        self._check_room()
        try:
            self.adopt(self.factory.reopen(child.id, message))
        except SessionBusy:  # a person has opened it
            await self._post(child.id, message)

    async def interrupt(self, name: str) -> bool:
        child_id = self._named(name).id
        was_working = child_id in self.working
        await self.stop([child_id])
        return was_working

    async def delete(self, name: str) -> None:
        await self.interrupt(name)
        child = self._named(name)
        self._deliver(child, self.state_of(child.id))
        self._session.append(v.ChildRemoved(child.id))

    async def ask_parent(self, question: str) -> None:
        """It never waits for the answer, since the parent may be waiting for this child."""
        origin = self._family.origin
        assert origin is not None
        message = reports.question(self._session.header.id, origin.lineage[-1], question)
        if self._parent is None:
            await self._post(origin.parent, message)
        else:
            self._parent.enqueue(message)
            self._parent.commit()

    # What any kind of child needs

    def start(self, record: v.ChildStarted, setup: Setup, first: Sequence[v.Payload]) -> None:
        def announce() -> None:
            if record.id not in self._family.children:
                self._session.append(record)
                self._session.commit()

        self.adopt(self.factory.create(record.id, setup, first, announce))

    def adopt(self, opened: Opened) -> None:
        child = self._family.children[opened.session.header.id]
        self._running[child.id] = self._drive(opened)
        # A turn is reported only once it is on the child's disk.
        opened.session.on_sealed = lambda: self._deliver(child, opened.session.state)

    def driver_of(self, child_id: str) -> Running | None:
        return self._running[child_id] if child_id in self.working else None

    def state_of(self, child_id: str) -> State:
        if running := self.driver_of(child_id):
            return running.session.state
        return stored.state_of(self._store, child_id) or State()

    async def dismiss(self, child_id: str) -> None:
        """Stop it, with no notice of that: whoever asks knows."""
        if running := self.driver_of(child_id):
            running.session.on_sealed = lambda: None
        await self.stop([child_id])
        for ending in self._family.unreported(child_id, self.state_of(child_id).endings):
            if ending.reason.kind == "aborted":
                self._session.append(v.ChildReported(child_id, ending.turn))
            else:
                self._give_notice(self._family.children[child_id], ending)

    # What the host asks for

    async def recover(self) -> None:
        """Deliver what was not, and start again the children that a crash or a park left."""
        for child in self._family.named.values():
            state = stored.state_of(self._store, child.id)
            if state is None or child.kind == TASK:  # its run sees to that
                continue
            self._deliver(child, state)
            if stored.is_owed_work(self._store, state):
                try:
                    self.adopt(self.factory.reopen(child.id, None))
                except WakelineError as error:
                    self._troubles[child.id] = f'{child.kind} "{child.name}" cannot go on: {error}'
                    self._session.notify(self._troubles[child.id])
        calls = self._session.position.calls.values()
        awaited = [self._troubles[c.child] for c in calls if c.child and c.child in self._troubles]
        if awaited and self._parent is None:  # the call stays open, for when that is mended
            self._tree.park()
            await self.settle()
            raise UsageError(awaited[0])

    async def stop_all(self) -> None:
        await self.stop(self.working)

    def prepare_to_suspend(self) -> None:
        for child_id in self.working:
            self._running[child_id].prepare_to_suspend()

    async def settle(self) -> None:
        """Wait for children that are parking by themselves."""
        await _ended([self._running[child_id].task for child_id in self.working])

    def _create(self, child_id: str, call_id: str, asked: Delegation, announced: bool) -> None:
        session, templates = self._session, {t.id: t for t in self._setup.config.templates}
        template = templates.get(asked.template)
        if template is None:
            raise ToolError(
                f"There is no template `{asked.template}`; {suggestion(asked.template, templates)}"
            )
        if not announced:
            if asked.name in self._family.named:
                raise ToolError(
                    f'A subagent named "{asked.name}" exists already. Choose another name, or '
                    "reach that one with message_subagent."
                )
            self._check_room()

        background = asked.run_in_background
        record = v.ChildStarted(child_id, SUBAGENT, asked.name, template.id, call_id, background)
        options = self.factory.options(f"{template.provider}/{template.model}", template.preset)
        setup = self.factory.set_up(origin_of(session, self._setup, template, asked.name), options)
        self.start(
            record, setup, first_events(setup, reports.brief(session.header.id, asked.prompt))
        )

    def _check_room(self) -> None:
        kinds = [self._family.children[child_id].kind for child_id in self.working]
        if kinds.count(SUBAGENT) >= (limit := self._setup.config.max_active_subagents):
            raise ToolError(
                f"{limit} subagents are working already, which is the limit. Wait for one to end."
            )

    def _named(self, name: str) -> ChildRecord:
        if name not in self._family.named or self._family.named[name].kind != SUBAGENT:
            raise ToolError(f'You have no subagent named "{name}"; see list_subagents.')
        return self._family.named[name]

    def _status(self, child_id: str) -> str:
        if child_id in self.working:
            return "working"
        status = self.state_of(child_id).progress.status(locked=False)
        return "idle" if status in ("completed", "cancelled") else "ended"

    def _deliver(self, child: ChildRecord, state: State) -> None:
        calls = self._session.position.calls.values()
        awaited = not child.background and any(call.child == child.id for call in calls)
        if child.kind == TASK or (awaited and not self._family.was_reported(child.id)):
            return  # the node or the call that waits for it will report it
        for ending in self._family.unreported(child.id, state.endings):
            self._give_notice(child, ending)

    def _give_notice(self, child: ChildRecord, ending: Ending) -> None:
        session, notice = self._session, reports.notice(child, ending)
        if not session.state.inbox.knows(notice.id):
            session.enqueue(notice, reports.queue_for(child))
        session.append(v.ChildReported(child.id, ending.turn))
        with suppress(LogWriteError):  # it stays staged, and the parent's next commit will say so
            session.commit()

    async def stop(self, child_ids: list[str]) -> None:
        tasks = [self._running[id_].task for id_ in self.working if id_ in child_ids]
        for task in tasks:
            task.cancel()
        try:
            await _ended(tasks)
        except asyncio.CancelledError:  # nothing may be left running, so hurry them instead
            for task in tasks:
                task.cancel()
            await _ended(tasks)
            raise
        for child_id in () if self._session.is_suspending else child_ids:
            await self._close_what_is_left(child_id)

    async def _close_what_is_left(self, child_id: str) -> None:
        """The open turns in its tree that no driver here had: parked, crashed or elsewhere."""
        state = self.state_of(child_id)
        for member_id, member in [
            (child_id, state),
            *stored.descendants(self._store, state.family),
        ]:
            if member.progress.in_turn and (path := self._store.log_of(member_id)):
                request = v.CancelRequested(new_id(), v.Decider("rule", "ancestor-stopped"))
                await mail.send(path, Mail(cancel=request))

    async def _post(self, session_id: str, message: v.UserMessage) -> None:
        path = self._store.log_of(session_id)
        if path is None:
            raise ToolError("That session's log is gone.")
        await mail.send(path, Mail(message=message))


async def _ended(tasks: list[asyncio.Task[None]]) -> None:
    if tasks:
        await asyncio.wait(tasks)
