"""Drives one open session, a root or a child, until nothing is owed or a person has to answer."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.runtime.agent.compaction.compactor import Compactor
from wakeline.runtime.agent.compaction.fitting import ContextFitter
from wakeline.runtime.agent.compaction.window import ContextWindow
from wakeline.runtime.agent.prompt import PromptBuilder
from wakeline.runtime.agent.replies import Replies
from wakeline.runtime.calls.approvals import Approvals, Asker
from wakeline.runtime.calls.runner import CallRunner
from wakeline.runtime.children.claude_runtime import ClaudeRuntime
from wakeline.runtime.children.factory import ChildFactory, Opened
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.loop import Agent
from wakeline.runtime.models.base import Model
from wakeline.runtime.policy.limits import Budget, Limits
from wakeline.runtime.session import mail, recovery
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import Parked, SessionTree
from wakeline.runtime.setup import start
from wakeline.runtime.setup.resolve import Options, Setup
from wakeline.runtime.workspace import worktrees


@dataclass(frozen=True)
class HostContext:
    """What a session has from the host and from its ancestors."""

    options: Options
    tree: SessionTree
    asker: Asker | None
    # The host's, so that nothing is awaited between a last look at the inbox and the end.
    cleanup: AsyncExitStack
    ledgers: Sequence[Budget] = ()
    parent: Session | None = None


class Driver:
    """Its `task` starts at once. Whoever made it closes the session when that is done."""

    def __init__(
        self, session: Session, setup: Setup, model: Model, around: HostContext, *, turn_due: bool
    ) -> None:
        self.session = session
        self.setup = setup
        self._model = model
        self._around = around
        self.turn_due = turn_due
        self._began = False
        self._ledgers = [*around.ledgers, Budget.of_tree(session, setup.config.budget_usd)]
        factory = ChildFactory(
            session, setup, replace(around.options, model=None) if around.parent else around.options
        )
        self.children = ChildManager(
            session, setup, around.tree, factory, self._drive_child, around.parent
        )
        self._turns = session.state.activity.turns - session.position.in_turn  # that were over
        self.stays_open = around.options.stays_open and not around.parent
        self._turn: asyncio.Task[Any] | None = None
        self._agent: Agent | None = None
        self.on_idle: Callable[[], object] = lambda: None
        self._interrupted: list[str] | None = None  # the children that its turn waited for
        session.listeners += [self._on_event, around.tree.on_event]
        around.tree.join(session.header.id)
        around.cleanup.push_async_callback(model.aclose)
        if around.parent:  # mail may come as it unlocks
            around.cleanup.push_async_callback(mail.drain, session.path)
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(self._finish)

    async def _run(self) -> None:
        session, self._began = self.session, True
        postman = asyncio.create_task(mail.watch(session, cancel=self.task.cancel))
        try:
            await self._work()
        except Parked:
            session.seal()
            await self.children.settle()
        finally:
            postman.cancel()
            await self.children.stop_all()

    async def _work(self) -> None:
        session, setup = self.session, self.setup
        at, children = session.position, self.children
        if at.in_turn and self._around.parent:  # a host before this one crashed or parked
            await recovery.stop_leftovers(session)
            recovery.reopen(session)
        if worktree := session.state.terms.worktree:
            worktrees.ensure(session, worktree, setup.cwd)
        if failure := await worktrees.prepare(session, setup):
            recovery.end_a_turn(session, v.EndReason("error", failure))
            return
        await children.recover()
        waits = not (self._around.options.no_wait and not self._around.parent)

        def has_company() -> bool:
            return self.stays_open or (waits and bool(children.working))

        while self._has_news or has_company():
            if self._has_news:
                await self._take_turn()
            else:
                await self._idle(has_company)

    async def _idle(self, has_company: Callable[[], bool]) -> None:
        """While it is open, a message may come at any time, so the tree has not stalled."""
        was_open = self.stays_open
        await self._around.tree.wait(
            "" if was_open else self.session.header.id,
            lambda: self._has_news or not has_company() or was_open != self.stays_open,
        )

    @property
    def _has_news(self) -> bool:
        """After a failure or at a limit, news waits for a resume or for someone's word."""
        state = self.session.state
        has_mail = state.inbox.has_mail and not state.progress.is_unfinished
        return self._turn is None and (self.turn_due or has_mail)

    def _on_event(self, event: v.Event) -> None:
        if isinstance(event.data, v.InboxSpliced) and not self.session.position.in_turn:
            from_person = any(message.source.kind == "user" for message in event.data.inserted)
            in_conversation = bool(self.setup.flags.conversation and event.data.inserted)
            self.turn_due |= from_person or in_conversation

    async def _take_turn(self) -> None:
        """In a task of its own, so that it can be interrupted alone."""
        self.turn_due, self._interrupted = False, None
        self._turn = asyncio.create_task(
            self._turn_of_run() if self.session.state.run.started else self.agent.turn()
        )
        try:
            await self._turn
        except asyncio.CancelledError:
            if self.task.cancelling() or self._interrupted is None:
                raise
            await self.children.stop(self._interrupted)
        finally:
            self._turn = None
            self.on_idle()

    async def _turn_of_run(self) -> None:
        from wakeline.runtime.workflows.runner import Runner

        around = self._around
        approvals = Approvals(self.session, around.asker, around.tree)
        await Runner(self.session, self.setup, approvals, self.children, around.tree).turn()

    @property
    def agent(self) -> Agent:
        if self._agent is None:
            session, setup = self.session, self.setup
            limits, prompt = Limits(session, setup, self._ledgers), PromptBuilder(session, setup)
            approvals = Approvals(session, self._around.asker, self._around.tree)
            touch = prompt.instructions.touch
            calls = CallRunner(session, setup, approvals, touch, self.children, limits)
            if setup.role.runtime == "claude":  # which keeps its own history short
                replies, context = Replies(session, ClaudeRuntime(session), limits), None
            else:
                replies = Replies(session, self._model, limits)
                window = ContextWindow(session, self._model, setup.route, setup.window)
                compactor, max_reply = Compactor(session, setup), setup.route.max_tokens
                context = ContextFitter(
                    session,
                    window,
                    compactor,
                    setup.config.compact_at_tokens,
                    bool(setup.flags.conversation),
                    max_reply,
                )
            self._agent = Agent(session, prompt, replies, calls, limits, context)
        return self._agent

    # What a host that stays with it can do

    @property
    def is_busy(self) -> bool:
        return self._turn is not None or self._has_news

    def interrupt(self) -> None:
        """End the turn, with the children that it is waiting for."""
        if self._turn:
            calls = self.session.position.calls.values()
            self._interrupted = [call.child for call in calls if call.child]
            self._turn.cancel()

    def steer(self, note: v.UserMessage) -> None:
        """The model stops in mid-reply to read it. A command that is running may finish first."""
        self.session.enqueue(note)
        self.session.commit()
        if self.setup.role.runtime == "claude" and self._turn:
            self.interrupt()
            self.turn_due = True
        elif self._agent:
            self._agent.replies.interrupt()

    def switch_model(self, name: str) -> None:
        """Between turns. Raises `UsageError`, and then nothing has changed."""
        options = replace(self._around.options, model=name, config=self.setup.loaded)
        setup = start.for_resume(self.session, options)
        self._model, self.setup, self._agent = setup.connect(), setup, None
        self._around.cleanup.push_async_callback(self._model.aclose)
        start.log_start(self.session, setup, None)
        start.warn(self.session, setup)

    async def compact(self) -> bool:
        """Between turns; news waits for it. `interrupt` ends it."""
        if self.agent.context is None:
            return False
        self._turn = work = asyncio.create_task(self.agent.context.compact_now())
        try:
            await asyncio.wait([work])
        finally:
            self._turn = None
            self._around.tree.stir()
        return not work.cancelled() and work.result()

    def close(self) -> None:
        """End once nothing is owed."""
        self.stays_open = False
        self._around.tree.stir()

    def suspend(self) -> None:
        """Stop now, and leave all that is in hand to be resumed."""
        self.prepare_to_suspend()
        self.task.cancel()

    def prepare_to_suspend(self) -> None:
        self.session.is_suspending = True
        self.children.prepare_to_suspend()

    def _finish(self, task: asyncio.Task[None]) -> None:
        """A callback, so that it also runs for a task that was cancelled before it began."""
        session, parent = self.session, self._around.parent
        error = None if task.cancelled() else task.exception()
        try:
            if parent and not self._began and session.position.in_turn:
                pass  # as a crash left it; its parent's children stops what it left running
            elif task.cancelled() and session.is_suspending:
                recovery.halt(session)
            elif task.cancelled() and not self._ended_as_cancelled():
                recovery.end_a_turn(session, recovery.CANCELLED)
            elif error and parent:  # a child's trouble must end in a report, not in silence
                failure = v.Failure(str(error) or repr(error), "RUNTIME")
                recovery.end_a_turn(session, v.EndReason("error", failure))
            elif not error:
                session.commit()
        except WakelineError as trouble:
            session.notify(str(trouble))
        finally:
            if parent:
                session.close()
            self._around.tree.leave(session.header.id)

    def _ended_as_cancelled(self) -> bool:
        state = self.session.state
        closed_here = not state.progress.in_turn and state.activity.turns > self._turns
        return closed_here and state.progress.last_end == recovery.CANCELLED

    def _drive_child(self, opened: Opened) -> "Driver":
        session = opened.session
        name = session.state.family.name or session.header.id
        session.watchers += [
            watcher.for_child(name, session.header.id) for watcher in self.session.watchers
        ]
        around = replace(self._around, ledgers=self._ledgers, parent=self.session)
        return Driver(session, opened.setup, opened.model, around, turn_due=opened.turn_due)
