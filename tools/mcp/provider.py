"""Supplies one session with the tools and the prompts of its MCP servers."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from wakeline.tools.contract import AnyTool
from wakeline.tools.mcp import calls, names, prompts, resources, search
from wakeline.tools.mcp.server import Offer, Server
from wakeline.tools.provider import ToolProvider
from wakeline.tools.slash import SlashCommand

_QUIET_SECONDS = 4  # of a wait, before the user hears of it
_MAX_INSTRUCTIONS = 2000  # characters of each server's


@dataclass
class McpTools(ToolProvider):
    """The servers belong to the caller, since a session shares them with its children."""

    servers: Sequence[Server]
    allows: Callable[[AnyTool], bool]
    allows_all_of: Callable[[str], bool]  # a server, and so its resources too
    window: int  # of the model, in tokens
    is_attended: bool  # A person is waiting, so a request continues without a slow server.
    _slow: set[Server] = field(default_factory=set)  # Requests have stopped waiting for these.
    _offers: list[Offer] = field(default_factory=list)
    _tools: Sequence[AnyTool] = ()

    async def start(self) -> None:
        for server in self.servers:
            server.start()

    async def update(self, is_needed: bool) -> None:
        awaited = [server for server in self.servers if is_needed or server not in self._slow]
        late = await _still_starting(awaited, _QUIET_SECONDS)
        waits = is_needed or not self.is_attended
        for server in late:
            then = "waiting for it" if waits else "its tools are offered once it has"
            server.tell(f"has not started yet; {then}")
        if waits:
            await _still_starting(late, None)
        else:
            self._slow.update(late)
        await asyncio.gather(*(server.refresh() for server in self.servers))

    def tools(self) -> Sequence[AnyTool]:
        if (offers := [server.offer for server in self.servers]) != self._offers:
            self._offers, self._tools = offers, self._build()
        return self._tools

    def instructions(self) -> str:
        return "\n\n".join(
            f"The MCP server `{server.name}` says this about its use:\n{text[:_MAX_INSTRUCTIONS]}"
            for server in self.servers
            if (text := server.offer.instructions.strip())
        )

    def commands(self) -> Sequence[SlashCommand]:
        return [prompts.command_of(one, item) for one in self.servers for item in one.offer.prompts]

    async def wait_for_command(self, name: str) -> None:
        for server in self.servers:
            if name.startswith(f"{names.PREFIX}{server.name}__"):
                await server.settled.wait()
                await server.refresh()

    def _build(self) -> list[AnyTool]:
        made = (calls.tool_of(one, listed) for one in self.servers for listed in one.offer.tools)
        tools = list(filter(self.allows, made))
        if search.is_needed(tools, self.window):
            finder = search.tool_for(tools, self.window)
            tools = [finder, *(replace(tool, deferred=True) for tool in tools)]
        with_resources = {
            server.name: server
            for server in self.servers
            if server.offer.has_resources and self.allows_all_of(server.name)
        }
        return [*resources.tools_for(with_resources), *tools] if with_resources else tools


async def _still_starting(servers: Sequence[Server], seconds: float | None) -> list[Server]:
    """Wait for the servers to start or fail, and return those that have done neither."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for server in servers:
                await server.settled.wait()
    return [server for server in servers if not server.settled.is_set()]
