"""The handle of an open session. `api.open_session` returns one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, TypeVar

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Image, Source
from wakeline.events.secrets.stream import Write
from wakeline.projections import catalog
from wakeline.projections.family import ChildRecord
from wakeline.projections.jobs import WITH_THE_HOST
from wakeline.projections.summary import Summary
from wakeline.runtime.agent import slash
from wakeline.runtime.agent.compaction.fitter import ContextFitter
from wakeline.runtime.calls.context import CallServices
from wakeline.runtime.calls.jobs import BackgroundJobs
from wakeline.runtime.calls.runner import CallRunner
from wakeline.runtime.children.manager import report_to_parent
from wakeline.runtime.host.driver import Driver
from wakeline.runtime.policy.limits import LimitReached
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.settings import Setup
from wakeline.tools.slash import SlashCommand

if TYPE_CHECKING:
    from wakeline.runtime.calls.mentions import Mention
    from wakeline.runtime.setup.mcp import McpServers

T = TypeVar("T")


class SessionHandle:
    """Its owner must call `wait`, which releases the session's lock at the end."""

    def __init__(self, session: Session, driver: Driver | None, cleanup: AsyncExitStack) -> None:
        self.session = session
        self._driver = driver  # None if a resume found nothing to do
        self._cleanup = cleanup

    async def wait(self) -> Summary:
        """Wait until the session ends, pauses or parks.

        If the caller is cancelled, the turn is closed, and the summary says that it was cancelled.
        """
        with self.session, suppress(asyncio.CancelledError):
            async with self._cleanup:
                if self._driver:
                    await self._driver.task
        if self._driver and self._driver.lost_log:
            raise self._driver.lost_log
        await report_to_parent(self.session)
        await mail.drain(self.session.path)  # mail may have come as the lock was released
        return self.summary()

    def summary(self) -> Summary:
        session = self.session
        has_children = bool(session.state.family.children)
        return catalog.summary_of(session.path) if has_children else session.summary()

    def suspend(self) -> None:
        """Stop now, and leave the work to be resumed."""
        if self._driver and not self._driver.task.done():
            self._driver.prepare_to_suspend()
            self._driver.task.cancel()

    # The rest is for a session that was opened with `stays_open`.

    @property
    def _open(self) -> Driver:
        assert self._driver is not None
        return self._driver

    @property
    def is_busy(self) -> bool:
        return self._open.is_busy

    @property
    def working_children(self) -> list[ChildRecord]:
        return [self.session.state.family.children[id_] for id_ in self._open.children.working]

    @property
    def setup(self) -> Setup:
        return self._open.setup

    @property
    def context(self) -> ContextFitter | None:
        """It is None if another program keeps the history."""
        return self._open.agent.context

    @property
    def jobs(self) -> BackgroundJobs:
        return self._open.jobs

    @property
    def commands(self) -> list[SlashCommand]:
        """The slash commands that `send` can expand now. A server may add more later."""
        return list(slash.listed(self._open.command_sources).values())

    @property
    def mcp_servers(self) -> "McpServers | None":
        return self._open.mcp

    @property
    def would_wait(self) -> bool:
        """Whether a message would wait for a next step, also to stay behind one that does."""
        return self.session.position.in_turn or bool(self.session.state.inbox.waiting("next-step"))

    async def until_ready(self) -> None:
        """Wait until the workspace can be used, since a new worktree has to be made first."""
        driver = self._open
        await self.session.observers.changed.until(lambda: driver.is_ready or driver.task.done())
        if driver.task.done():
            why = self.session.state.progress.detail
            raise WakelineError("the session has ended" + (f": {why}" if why else ""))

    async def send(self, text: str, attaches: bool = False) -> None:
        """Queue a prompt. During a turn, the model reads it at its next step.

        With `attaches`, the files that it names as `@path` go with it. If it starts with the
        `/name` of one of `commands`, that is expanded as the model is about to read it.
        """
        from wakeline.runtime.calls import mentions

        if attaches and mentions.is_in(text):
            self._enqueue(*await mentions.attach(text, await self._services()))
        else:
            self._enqueue(v.UserMessage.of(text, Source("user")))

    async def send_with(
        self, text: str, files: "Sequence[Mention]", images: Sequence[Image]
    ) -> None:
        """Queue a prompt with files, which count as if it named them, and with stored images."""
        from wakeline.runtime.calls import mentions

        self._enqueue(*await mentions.attach_files(text, files, images, await self._services()))

    async def run_for_user(self, command: str, show: Write) -> int:
        """Run a command of the user's, and keep its output for the model's next step."""
        from wakeline.runtime.workspace import user_commands

        secrets, place = (await self._services()).commands.secrets, self.setup.workspace
        code, message = await user_commands.run(command, self.session, place, secrets, show)
        self._enqueue(message)
        return code

    def interrupt(self) -> None:
        """End the turn. A prompt that was waiting for its next step starts a new one."""
        waiting = self.session.state.inbox.waiting("next-step")
        self._open.interrupt()
        self._open.turn_due |= any(message.source.kind == "user" for message in waiting)

    async def stop_turns(self) -> None:
        """End the turn, and any that is due. A second interruption would cut its clean-up short."""
        driver, changed = self._open, self.session.observers.changed
        while True:
            await asyncio.sleep(0)  # A turn that has not begun yet would only be started again.
            if driver.task.done() or not driver.is_busy or self.session.is_suspending:
                return
            if not driver.is_interrupted:
                driver.interrupt()
            changed.clear()
            await changed.wait()

    async def restore(self, work: Callable[[Session], Awaitable[T]]) -> T | None:
        """Stop the jobs, and undo or redo. `work` gets the session, whose lock is held here."""
        driver = self._open

        async def restore() -> T:
            await driver.jobs.stop_all("the user restored files", WITH_THE_HOST)
            self.session.commit()
            restores = len(self.session.state.snapshots.records)
            try:
                return await work(self.session)
            finally:
                if len(self.session.state.snapshots.records) > restores:
                    await driver.recorder.start_over()

        await self._services()
        return await driver.between_turns(restore())

    async def stop_child(self, child_id: str) -> None:
        await self._open.children.stop([child_id])

    def switch_model(self, name: str) -> None:
        self._open.switch_model(name)

    async def compact(self) -> bool:
        try:
            return bool(self.context and await self._open.between_turns(self.context.compact_now()))
        except LimitReached as limit:
            raise WakelineError(str(limit)) from None

    async def set_plan_mode(self, active: bool) -> None:
        """During a turn, it holds from the next call. Raises `UsageError` if it cannot hold."""
        await self._open.plan.switch(active)

    def close(self) -> None:
        """Let the session end once it has no work left."""
        self._open.stays_open = False
        self.session.observers.changed.set()

    def _enqueue(self, *messages: v.UserMessage) -> None:
        session = self.session
        queue: v.Queue = "next-step" if self.would_wait else "next-turn"
        was_sealed = session.is_sealed
        for message in messages:
            session.enqueue(message, queue)
        if was_sealed and not self.is_busy:
            session.seal()
        else:
            session.commit()

    async def _services(self) -> CallServices:
        await self.until_ready()
        calls = self._open.agent.calls
        assert isinstance(calls, CallRunner)
        return calls.services
