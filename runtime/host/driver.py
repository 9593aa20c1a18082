"""Drives one open session, a root or a child, until it has no work left or a person must answer."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogLost, WakelineError
from wakeline.projections import catalog
from wakeline.projections.jobs import WITH_THE_HOST
from wakeline.runtime.calls.approvals import Approvals, Asker
from wakeline.runtime.calls.jobs import BackgroundJobs
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.hooks.base import NO_HOOKS, Hooks
from wakeline.runtime.host.assembly import Assembly
from wakeline.runtime.host.plan_mode import PlanGroup
from wakeline.runtime.loop import Agent
from wakeline.runtime.policy.limits import Budget, Limits, SharedBudget
from wakeline.runtime.session import mail, recovery
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import Parked, SessionTree
from wakeline.runtime.setup import start
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.start import Opened
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace import worktrees
from wakeline.tools.slash import CommandSource

if TYPE_CHECKING:
    from wakeline.runtime.setup.mcp import McpServers

T = TypeVar("T")


@dataclass(frozen=True)
class HostContext:
    """What a session gets from its host and from its ancestors."""

    options: Options
    tree: SessionTree
    asker: Asker | None
    budgets: Sequence[SharedBudget]
    cleanup: AsyncExitStack  # the host closes this at its end
    parent: Session | None = None
    recorder: Recorder | None = None  # the parent's
    jobs: set[BackgroundJobs] = field(default_factory=set)  # of each session that is open
    plan: PlanGroup | None = None  # the root's
    mcp: "McpServers | None" = None  # the parent's


class Driver:
    """Starts a turn of one session whenever it has a message to answer.

    `task` starts at once. It closes a child's log, and the handle closes a root's.
    """

    def __init__(self, opened: Opened, host: HostContext) -> None:
        self.session, self.setup, self._model, self.turn_due = opened
        session, limit = self.session, self.setup.config.budget_usd
        has_members = limit is not None and session.state.family.children
        own = Budget(limit, catalog.tree_of(session.path).walk() if has_members else ())
        stop_quietly = partial(self._stop_jobs, cause=WITH_THE_HOST)  # This starts no turn.
        self.plan = host.plan or PlanGroup(session, self.setup, stop_quietly)
        if host.plan:
            host.plan.join(session, self.setup)
        self._host = host = replace(host, budgets=[*host.budgets, own], plan=self.plan)
        for budget in host.budgets:
            budget.cover(session)
        self._is_root = host.parent is None
        self.stays_open = host.options.stays_open and self._is_root
        options = host.options if self._is_root else replace(host.options, model=None)
        self.children = ChildManager(session, self.setup, options, host.tree, self._drive_child)
        self._resources, self.mcp = AsyncExitStack(), host.mcp
        if self.mcp is None or self.mcp.root != self.setup.workspace.root:
            self.mcp = self.setup.mcp_servers(host.options, session.notify)
            if self.mcp:
                self._resources.push_async_callback(self.mcp.aclose)
        self._tools = self.setup.toolset(host.options, host.asker is not None, self.mcp)
        if host.recorder and host.recorder.root == self.setup.workspace.root:
            self.recorder = host.recorder
        else:
            self.recorder = Recorder(session, self.setup.workspace, self.setup.config.snapshots)
            self._resources.push_async_callback(self.recorder.aclose)
        # Each command of a run gets a new sandbox, so that nothing left behind can forge a result.
        commands = self.setup.commands(session, keeps=session.state.run.started is None)
        self._resources.push_async_callback(commands.aclose)
        commands.stop_jobs = self._stop_jobs if commands.tmp else None
        ports = commands.exposing(self.setup.config.expose_ports)
        self.jobs = BackgroundJobs(session, commands, self.recorder, ports)
        self._hooks = self._open_hooks()
        self._assembly = Assembly(
            self.children,
            self._tools,
            Approvals(session, host.asker, host.tree, self._hooks),
            host.options.after_tool,
            host.parent,
            self.recorder,
            commands,
            self.jobs,
            self._stop_jobs,
            self.plan,
            self._hooks,
        )
        self._resources.push_async_callback(self._model.aclose)
        self._began = False
        self.is_ready = False  # Its workspace exists, and an earlier host's work is recovered.
        self._ended_turns = session.state.activity.turns - session.position.in_turn
        self._turn: asyncio.Task[Any] | None = None
        self._interrupted: list[str] | None = None  # the children that its turn was waiting for
        host.tree.join(session.header.id)
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(self._finish)

    @cached_property
    def agent(self) -> Agent:
        host, setup = self._host, self.setup
        limits = Limits(
            self.session, setup.role, setup.model.tariff, host.budgets, host.options.throttle
        )
        return self._assembly.agent(setup, self._model, limits)

    @property
    def command_sources(self) -> list[CommandSource]:
        return self._assembly.command_sources(self.setup)

    @property
    def is_busy(self) -> bool:
        return self._turn is not None or self._can_start_turn

    @property
    def is_interrupted(self) -> bool:
        """Whether `interrupt` has reached the latest turn."""
        return self._interrupted is not None

    @property
    def lost_log(self) -> LogLost | None:
        return self._host.tree.lost_log

    def interrupt(self) -> None:
        """End the turn, and stop the children that it is waiting for."""
        if self._turn:
            calls = self.session.position.calls.values()
            self._interrupted = [call.child for call in calls if call.child]
            self._turn.cancel()

    def steer(self, note: v.UserMessage) -> None:
        """The model stops in mid-reply to read the note. A running command may finish first."""
        self.session.enqueue(note)
        self.session.commit()
        if self.setup.role.runtime == "claude" and self._turn:
            self.interrupt()
            self.turn_due = True
        elif self._turn:
            self.agent.replies.interrupt()

    def switch_model(self, name: str) -> None:
        """Call this between turns. If it raises `UsageError`, nothing has changed."""
        options = replace(self._host.options, model=name, config=self.setup.loaded)
        setup = start.for_resume(self.session, options)
        self._model, self.setup = setup.model.connect(), setup
        self._resources.push_async_callback(self._model.aclose)
        vars(self).pop("agent", None)  # it is built again for the new model
        start.log_start(self.session, setup, None)
        start.warn(self.session, setup)

    async def between_turns(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Do work in the place of a turn. New messages wait for it, and `interrupt` ends it."""
        self._turn = task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            self._turn = None
            self._host.tree.changed.set()
        return None if task.cancelled() else task.result()

    def prepare_to_suspend(self) -> None:
        self.session.is_suspending = True
        self.children.prepare_to_suspend()

    def _open_hooks(self) -> Hooks:
        if not any(source.hooks for source in self.setup.loaded.active_sources):
            return NO_HOOKS
        from wakeline.runtime.setup.hooks import for_session

        hooks = for_session(self.session, self.setup, self.recorder)
        self._resources.push_async_callback(hooks.aclose)
        return hooks

    async def _run(self) -> None:
        session, self._began = self.session, True
        mailbox = asyncio.create_task(mail.watch(session, self.task.cancel, self._steer_tasks))
        self._host.jobs.add(self.jobs)
        try:
            await self._work()
        except Parked:
            session.seal()
            await self.children.wait_for_all()  # they park too
        except LogLost:
            self.children.prepare_to_suspend()
            raise
        finally:
            mailbox.cancel()
            try:
                await self.children.stop(self.children.working)
            finally:
                self._host.jobs.discard(self.jobs)
                await self.jobs.aclose()

    async def _stop_jobs(self, reason: str, cause: str = "kill") -> None:
        """Stop the jobs of every session in this one's workspace."""
        sharing = [jobs for jobs in self._host.jobs if jobs.root == self.jobs.root]
        await asyncio.gather(*(jobs.stop_all(reason, cause) for jobs in sharing))

    async def _work(self) -> None:
        session, setup, children = self.session, self.setup, self.children
        if session.position.in_turn and not self._is_root:  # an earlier host crashed or parked
            await recovery.stop_leftovers(session)
            recovery.reopen(session)
        if worktree := session.state.terms.worktree:
            worktrees.ensure(session, worktree, setup.workspace.cwd)
            from wakeline.runtime.workspace import smudge

            await smudge.apply(session, worktree, setup.workspace, setup.sandbox)
            command = setup.config.setup_command
            is_due = command and not session.state.terms.worktree_prepared
            if failure := await worktrees.prepare(session, setup.workspace, setup.sandbox, command):
                return recovery.end_a_turn(session, v.EndReason("error", failure))
            if is_due and setup.workspace.movable:  # The command may have changed restored files.
                from wakeline.runtime.snapshots import rewind

                await rewind.after_setup(session, setup.workspace.home)
        await self.recorder.recover(session)
        self.jobs.settle_lost()
        for provider in self._tools.providers:
            self._resources.push_async_callback(provider.aclose)
            await provider.start()
        await children.recover(self._is_root)
        self.is_ready = True
        self._host.tree.changed.set()
        waits = not (self._host.options.no_wait and self._is_root)

        def may_get_message() -> bool:
            return self.stays_open or (waits and bool(children.working))

        while self._can_start_turn or may_get_message():
            await (self._take_turn() if self._can_start_turn else self._idle(may_get_message))
        return None

    async def _idle(self, may_get_message: Callable[[], bool]) -> None:
        """A session that stays open can get a message at any time, so it is not stalled."""
        was_open = self.stays_open

        def is_over() -> bool:
            return self._can_start_turn or not may_get_message() or was_open != self.stays_open

        async with (self._hooks if was_open else NO_HOOKS).while_idle():
            await self._host.tree.wait("" if was_open else self.session.header.id, is_over)

    @property
    def _can_start_turn(self) -> bool:
        return self._turn is None and (self.turn_due or self.session.state.has_message_to_answer)

    async def _take_turn(self) -> None:
        """A turn has a task of its own, so that it can be interrupted without the session."""
        self.turn_due, self._interrupted = False, None
        is_run = self.session.state.run.started is not None
        actor = self._assembly.runner(self.setup) if is_run else self.agent
        earlier = self._waiting_prompts()
        self._turn = asyncio.create_task(actor.turn())
        try:
            await self._turn
        except asyncio.CancelledError:
            if self.task.cancelling() or self._interrupted is None:
                raise
            await self.children.stop(self._interrupted)
        finally:
            self._turn = None
            self._host.tree.changed.set()
        # A prompt that came too late for a turn that failed or paused counts as sent just after it.
        self.turn_due |= self.stays_open and bool(self._waiting_prompts() - earlier)

    def _waiting_prompts(self) -> set[str]:
        waiting = self.session.state.inbox.waiting("next-step")
        return {message.id for message in waiting if message.source.kind == "user"}

    def _steer_tasks(self, steered: v.Steered) -> None:
        from wakeline.runtime.workflows import steering

        steering.deliver(self.children, steered)

    def _finish(self, task: asyncio.Task[None]) -> None:
        """This is a callback, so that it also runs for a task that is cancelled before it begins.

        Nothing may be awaited between the last look at the inbox and here, or a message could be
        left unanswered. So the resources are closed in a task that the host waits for.
        """
        session, is_child = self.session, not self._is_root
        error = None if task.cancelled() else task.exception()
        try:
            if is_child and not self._began and session.position.in_turn:
                pass  # a crash left it so, and its parent stops what it left running
            elif task.cancelled() and session.is_suspending:
                recovery.halt(session)
            elif task.cancelled() and not self._ended_as_cancelled():
                recovery.end_a_turn(session, recovery.CANCELLED)
            elif isinstance(error, LogLost):  # an open turn continues at the next resume
                raise error
            elif error and is_child:  # the parent must get a report of the failure
                failure = v.Failure(str(error) or repr(error), "RUNTIME")
                recovery.end_a_turn(session, v.EndReason("error", failure))
            elif not error:
                session.commit()
        except LogLost as loss:
            self._host.tree.lost_log = self._host.tree.lost_log or loss
        except WakelineError as trouble:
            session.notify(str(trouble))
        finally:
            if is_child:
                session.close()
                self._host.cleanup.push_async_callback(mail.drain, session.path)
            closing = asyncio.create_task(self._resources.aclose())
            self._host.cleanup.push_async_callback(lambda: closing)
            self._host.tree.leave(session.header.id)

    def _ended_as_cancelled(self) -> bool:
        state = self.session.state
        closed_here = not state.progress.in_turn and state.activity.turns > self._ended_turns
        return closed_here and state.progress.last_end == recovery.CANCELLED

    def _drive_child(self, opened: Opened) -> "Driver":
        host = replace(self._host, parent=self.session, recorder=self.recorder, mcp=self.mcp)
        return Driver(opened, host)
