"""The session that a conversation is about. Commands such as `/clear` put another in its place."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from wakeline.cli.chat.view import PlainView
from wakeline.events.errors import UsageError
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.calls.approvals import Asker
from wakeline.runtime.host import plan_mode
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.session.changes import ChangeSignal
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.runtime.setup.settings import Setup
from wakeline.tools.slash import CommandSource, SlashCommand

if TYPE_CHECKING:
    from wakeline.runtime.setup.mcp import McpServers


class ChatSession:
    """A new session is made only when it is first needed, so looking in leaves nothing behind."""

    def __init__(self, options: Options, view: PlainView, asker: Asker | None) -> None:
        self._given = options  # on the command line
        self.options = options  # of the next new session
        self.view = view
        self.changed = ChangeSignal()
        self.handle: SessionHandle | None = None
        self.user_command: asyncio.Task[int] | None = None  # a `!command` that is running
        self._asker = asker
        self._hosting: asyncio.Task[Summary] | None = None
        self._planned: Setup | None = None
        self._early_servers: McpServers | None = None  # until the next new session takes them
        self._early_prompts: CommandSource | None = None

    @property
    def known_setup(self) -> Setup | None:
        return self.handle.setup if self.handle else self._planned

    @property
    def setup(self) -> Setup:
        return self.known_setup or self.configure(self.options)

    @property
    def is_busy(self) -> bool:
        return bool(self.user_command or (self.handle and self.handle.is_busy))

    @property
    def is_over(self) -> bool:
        """Whether the session has ended without the user, as after `wakeline cancel`."""
        return self._hosting is not None and self._hosting.done()

    @property
    def is_planning(self) -> bool:
        return self.handle.session.state.plan.active if self.handle else self.options.plan

    def commands(self) -> list[SlashCommand]:
        """The commands of the user's files and of servers, which the session itself expands."""
        if self.handle:
            return self.handle.commands
        prompts = self._early_prompts.commands() if self._early_prompts else ()
        return [*self._planned.library.commands(), *prompts] if self._planned else []

    @property
    def mcp_servers(self) -> "McpServers | None":
        return self.handle.mcp_servers if self.handle else self._early_servers

    async def start_servers(self) -> None:
        """Start the next session's MCP servers while the user types. A worktree's cannot be."""
        if self.handle or self.options.worktree:
            return
        if servers := self.setup.mcp_servers(self.options, self.view.on_notice):
            tools = self.setup.toolset(self.options, servers=servers).providers[-1]
            assert isinstance(tools, CommandSource)
            self._early_servers, self._early_prompts = servers, tools
            await tools.start()

    def configure(self, options: Options) -> Setup:
        """Choose the settings of the next new session. If they are wrong, nothing changes."""
        self._planned, self.options = resolve(Path.cwd(), options), options
        return self._planned

    async def opened(self) -> SessionHandle:
        options = replace(self.options, started_servers=self._early_servers)
        return self.handle or await self._open(New(Path.cwd(), None), options)

    async def send(self, text: str, attaches: bool, is_shown: bool = False) -> None:
        await self.view.flush()
        handle = await self.opened()
        if not (is_shown or handle.would_wait):  # One that waits is shown when the model reads it.
            self.view.echo(text)
        await handle.send(text, attaches)

    async def set_plan_mode(self, active: bool) -> None:
        if self.handle:
            return await self.handle.set_plan_mode(active)
        if active:
            plan_mode.check_possible(self.setup)
        self.options = replace(self.options, plan=active)
        return None

    def begun(self) -> SessionHandle:
        if self.handle is None:
            raise UsageError("this conversation has not begun yet; send a message first")
        return self.handle

    def between_turns(self) -> SessionHandle:
        if self.begun().is_busy:
            raise UsageError("the agent is working; wait for it, or press Esc first")
        return self.begun()

    def check_can_leave(self) -> None:
        if self.handle and (working := self.between_turns().working_children):
            names = ", ".join(child.name or child.id for child in working)
            raise UsageError(f"still running: {names}; wait, or use /jobs stop")

    async def resume(self, log: Path, keeps_settings: bool = False, plan: bool = False) -> None:
        """Continue with a stored session. If it cannot be opened, the current one stays.

        With `keeps_settings`, its own role, model and plan mode count, and not those that were
        given. `plan` puts it in plan mode in any case.
        """
        options, flags = self._given, self._given.flags
        if catalog.summary_of(log).thread:  # A conversation stays the kind that it is.
            flags = structs.replace(flags, coding=None)
        if keeps_settings:
            options = replace(options, model=None, plan=False)
            flags = structs.replace(flags, role=None)
        await self._open(Resume(log), replace(options, flags=flags, plan=options.plan or plan))

    async def clear(self) -> None:
        """Close the session. The next one gets the same role, model and permissions."""
        if self.handle:
            setup = self.handle.setup
            model, plan = str(setup.model.route), self.is_planning
            self.configure(replace(self.options, model=model, flags=setup.flags, plan=plan))
            await self._release()
            await self.start_servers()

    async def finish(self) -> None:
        """Wait until the session and its children have no work left."""
        if self.handle and self._hosting:
            self.handle.close()
            await asyncio.wait([self._hosting])

    async def close(self) -> Summary | None:
        """Stop now, and leave any work to be resumed."""
        if self.handle:
            self.handle.suspend()
        await self._drop_early_servers()
        summary = await self._hosting if self._hosting else None
        await self.view.flush()
        return summary

    async def _open(self, target: New | Resume, options: Options) -> SessionHandle:
        handle = await open_session(target, options, [self.view], self._asker, self.changed)
        previous, hosting = self.handle, self._hosting
        self.handle, self._hosting = handle, asyncio.create_task(handle.wait())
        self._hosting.add_done_callback(lambda _: self.changed.set())
        self.view.follow(handle.session, options.home)
        await self._drop_early_servers()
        if previous and hosting:
            previous.close()
            await hosting
        return handle

    async def _drop_early_servers(self) -> None:
        """Close them, unless the session has taken them."""
        servers, self._early_servers, self._early_prompts = self._early_servers, None, None
        if servers and servers is not self.mcp_servers:
            await servers.aclose()

    async def _release(self) -> None:
        await self.finish()
        await self.close()
        self.handle = self._hosting = None
