"""One session that an editor has open. It drives the same handle as the terminal conversation."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acp import schema

from wakeline.acp import modes, servers
from wakeline.acp.outbox import Editor, Outbox
from wakeline.acp.prompts import Block, Prompt
from wakeline.acp.questions import Questions
from wakeline.acp.view import SessionView
from wakeline.events import attachments
from wakeline.events.errors import WakelineError
from wakeline.events.messages import new_id
from wakeline.events.vocabulary import BLOCKED
from wakeline.projections.summary import Summary
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.host import plan_mode
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.session.changes import ChangeSignal
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.tools.slash import SlashCommand

# An editor drops an update for a session whose id it has not been told yet.
_AFTER_THE_RESPONSE = 0.1  # seconds
_STOP_REASONS: dict[str, schema.StopReason] = {
    "completed": "end_turn",
    "max-tokens": "max_tokens",
    "paused": "max_turn_requests",
    "aborted": "cancelled",
    "suspended": "cancelled",
}


class EditorSession:
    """A new session is stored at its first prompt, since editors open one with each new panel."""

    def __init__(
        self,
        editor: Editor,
        cwd: Path,
        options: Options,
        mcp_servers: Sequence[servers.Given],
        id_: str | None = None,
    ) -> None:
        self.id = id_ or f"session-{new_id()}"
        self._outbox = Outbox(editor, self.id)
        self._view = SessionView(self._outbox, options.home)
        self._cwd = cwd
        self._options = replace(
            options, mcp_servers=servers.read(mcp_servers, self._view.on_notice)
        )
        self._commands: list[schema.AvailableCommand] = []  # as the editor last heard of them
        self._questions = Questions(self._view, self._next_message, self._cancel_and_wait)
        self._changed = ChangeSignal()
        self._handle: SessionHandle | None = None
        self._hosting: asyncio.Task[Summary] | None = None
        self._opening, self._prompting = asyncio.Lock(), asyncio.Lock()
        self._reply: asyncio.Future[str] | None = None  # for which a question waits
        self._cancellations = 0
        self._stopping: asyncio.Task[None] | None = None
        self._is_closed = False

    @property
    def mode(self) -> str:
        handle = self._handle
        return modes.id_of(handle.session.state.plan.active if handle else self._options.plan)

    def prepare_new(self) -> None:
        """Raise now whatever the first prompt would, such as that the config is not trusted."""
        setup = resolve(self._cwd, self._options)
        if self._options.plan:
            plan_mode.check_possible(setup)
        loop = asyncio.get_running_loop()
        loop.call_later(_AFTER_THE_RESPONSE, self._report_commands, setup.library.commands())

    async def load(self, log: Path, replays: bool) -> None:
        async with self._opening:
            await self._open(Resume(log), replays)
        self._report_commands()
        await self._outbox.flush()

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        """Return when the turn has ended, or when a question needs the user's next message."""
        cancellations = self._cancellations

        def is_cancelled() -> bool:
            return self._cancellations > cancellations

        async with self._prompting:
            prompt = await asyncio.to_thread(Prompt, blocks, self._cwd)
            await self._stopped()
            if is_cancelled():
                return "cancelled"
            try:
                handle, self._view.is_prompted = await self._opened(), True
                if await self._changed.unless(is_cancelled, self._send(handle, prompt)):
                    await self._changed.until(lambda: is_cancelled() or self._is_the_users_turn)
                if is_cancelled():
                    self._stop_turns()
                    await self._stopped()
                self._report_usage(handle)
                self._report_commands()
                return "cancelled" if is_cancelled() else await self._stop_reason(handle)
            except asyncio.CancelledError:  # The editor has withdrawn the request.
                self.cancel()
                raise
            finally:
                self._view.is_prompted = False
                await self._outbox.flush()

    def cancel(self) -> None:
        self._cancellations += 1
        self._changed.set()
        self._stop_turns()

    async def set_plan_mode(self, active: bool) -> None:
        if self._handle or self._opening.locked():
            await (await self._opened()).set_plan_mode(active)
            return
        if active:
            plan_mode.check_possible(resolve(self._cwd, self._options))
        self._options = replace(self._options, plan=active)

    async def aclose(self) -> None:
        """Stop now, and leave any work to be resumed."""
        self._is_closed = True
        self._cancellations += 1
        async with self._opening:
            if self._handle and self._hosting:
                self._handle.suspend()
                await asyncio.wait([self._hosting])

    @property
    def _is_over(self) -> bool:
        """Whether the host has ended, as it does after `wakeline cancel`."""
        return self._hosting is not None and self._hosting.done()

    @property
    def _is_busy(self) -> bool:
        return bool(self._handle and self._handle.is_busy and not self._is_over)

    @property
    def _is_the_users_turn(self) -> bool:
        return self._reply is not None or not self._is_busy

    async def _opened(self) -> SessionHandle:
        async with self._opening:
            if self._is_closed:
                raise WakelineError("the session was closed")
            if self._handle is None:
                return await self._open(New(self._cwd, None, id=self.id))
            if self._is_over:
                return await self._open(Resume(self._handle.session.path))
            return self._handle

    async def _open(self, target: New | Resume, replays: bool = False) -> SessionHandle:
        ask = self._questions.ask
        handle = await open_session(target, self._options, [self._view], ask, self._changed)
        self._handle, self._hosting = handle, asyncio.create_task(handle.wait())
        self._hosting.add_done_callback(self._on_end)
        self._options = replace(self._options, plan=False)  # The log has the mode from now on.
        self._view.follow(handle.session, handle.setup.workspace.cwd, replays)
        return handle

    def _on_end(self, hosting: "asyncio.Task[Summary]") -> None:
        if not hosting.cancelled() and (error := hosting.exception()):
            logging.getLogger(__name__).error("%s has ended: %s", self.id, error)
        self._changed.set()

    async def _send(self, handle: SessionHandle, prompt: Prompt) -> None:
        await handle.until_ready()  # Until then, a cancellation only has to drop the prompt.
        if prompt.files or prompt.images:
            images = [attachments.save(handle.session.store, data, None) for data in prompt.images]
            await handle.send_with(prompt.text, prompt.files, images)
        elif self._reply is None:
            await handle.send(prompt.text)
        if (reply := self._reply) and not reply.done():
            self._reply = None
            reply.set_result(prompt.text or "See my next message.")

    async def _next_message(self) -> str:
        self._reply = reply = asyncio.Future[str]()
        self._changed.set()
        try:
            return await reply
        finally:
            if self._reply is reply:
                self._reply = None

    async def _cancel_and_wait(self) -> None:
        self.cancel()
        await self._stopped()

    async def _stopped(self) -> None:
        if self._stopping:
            await asyncio.wait([self._stopping])

    def _stop_turns(self) -> None:
        if self._handle and (self._stopping is None or self._stopping.done()):
            self._stopping = asyncio.create_task(self._handle.stop_turns())

    async def _stop_reason(self, handle: SessionHandle) -> schema.StopReason:
        if self._hosting and self._is_over:
            await self._hosting  # It raises if the log was lost.
        progress = handle.session.state.progress
        end = progress.last_end
        if progress.in_turn or end is None:
            return "end_turn"
        if end.error and (end.error.code == "REFUSED" or end.kind == BLOCKED):
            self._outbox.notice(end.error.message)
            return "refusal"
        if end.kind not in _STOP_REASONS:
            raise WakelineError(progress.detail or f"the turn ended as {end.kind}")
        return _STOP_REASONS[end.kind]

    def _report_commands(self, planned: Sequence[SlashCommand] = ()) -> None:
        """An open session also has the prompts of those servers that have started."""
        commands = list(map(_available, self._handle.commands if self._handle else planned))
        if commands != self._commands:
            self._commands = commands
            self._outbox.put(schema.AvailableCommandsUpdate(available_commands=commands))

    def _report_usage(self, handle: SessionHandle) -> None:
        if not self._is_over and (context := handle.context):
            usd = handle.session.state.spend.cost_usd
            cost = None if usd is None else schema.Cost(amount=usd, currency="USD")
            self._outbox.put(
                schema.UsageUpdate(used=context.tokens, size=context.window, cost=cost)
            )


def _available(command: SlashCommand) -> schema.AvailableCommand:
    hint = schema.UnstructuredCommandInput(hint=command.argument_hint or "arguments, if any")
    return schema.AvailableCommand(
        name=command.name,
        description=command.description,
        input=schema.AvailableCommandInput(hint),
    )
