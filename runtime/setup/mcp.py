"""The MCP servers of one workspace. A session shares them with its children there."""

import asyncio
import os
import shlex
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct, structs

from wakeline.events import secrets
from wakeline.events.errors import UsageError
from wakeline.runtime.config import mcp_servers
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.config.mcp_servers import Entry
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.policy.tools import ToolPolicy
from wakeline.runtime.workspace.commands import provider_keys
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.mcp import names, prompts
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.mcp.provider import McpTools
from wakeline.tools.mcp.server import Launch, Server


class Offered(Struct, frozen=True):
    name: str
    description: str


class ServerReport(Struct, frozen=True):
    name: str
    state: str  # a server's `State`, or `skipped`
    reason: str | None  # why it is not connected
    source: str | None
    transport: str | None
    target: str | None  # its command line or URL as it is written, with keys masked
    warnings: list[str] = []
    tools: list[Offered] = []
    prompts: list[Offered] = []
    has_resources: bool = False


class McpServers:
    """None of them starts before a session that may use it does. Its owner must call `aclose`."""

    def __init__(
        self,
        loaded: Loaded,
        place: Workspace,
        notify: Callable[[str], None] = lambda _: None,
        given: Mapping[str, McpServer] = {},
    ) -> None:
        self.root = place.root
        self.entries: list[Entry] = []  # with those that are inactive
        self.servers: dict[str, Server] = {}
        keys = provider_keys(loaded.config)
        env = os.environ | dict.fromkeys(("PWD", "CLAUDE_PROJECT_DIR"), str(place.root))
        without_keys = {name: value for name, value in env.items() if name not in keys}
        for entry in mcp_servers.entries(loaded.sources, given):
            try:
                expanded = None if entry.inactive else mcp_servers.expand(entry, env, keys)
            except ValueError as error:
                entry, expanded = structs.replace(entry, problem=str(error)), None
            self.entries.append(entry)
            if expanded:
                launch = Launch(
                    entry.name,
                    expanded.server,
                    place.root,
                    without_keys,
                    place.home,
                    expanded.variables,
                    partial(_obstacle, entry, place),
                    place.confinement.wrapper(place.root) if place.confinement else (),
                )
                self.servers[entry.name] = server = Server(launch, notify)
                for warning in expanded.warnings:
                    server.tell(warning)
            elif entry.problem and entry.inactive == entry.problem:
                where = f" of {entry.source.path}" if entry.source else ""
                notify(f"skipped the MCP server `{entry.name}`{where}: {entry.problem}")

    def tools_for(self, policy: ToolPolicy, window: int) -> McpTools:
        servers = [server for name, server in self.servers.items() if policy.may_use_server(name)]
        is_attended = policy.audience.can_switch
        return McpTools(servers, policy.allows, policy.allows_all_of, window, is_attended)

    def named(self, name: str) -> Server:
        if name in self.servers:
            return self.servers[name]
        known = {entry.name: entry for entry in self.entries}
        if name in known:
            raise UsageError(f"the MCP server `{name}` is skipped: {known[name].inactive}")
        hint = suggestion(name, known) if known else "none is configured"
        raise UsageError(f"unknown MCP server `{name}`; {hint}")

    def report(self) -> list[ServerReport]:
        return [_report(entry, self.servers.get(entry.name)) for entry in self.entries]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self.servers.values()))


def _report(entry: Entry, server: Server | None) -> ServerReport:
    source, written = str(entry.source.path) if entry.source else None, entry.server
    transport, target = (written.transport, written.url) if written else (None, None)
    if written and written.command:
        target = shlex.join([written.command, *written.args])
    target = target and secrets.mask(target)
    if server is None:
        return ServerReport(entry.name, "skipped", entry.inactive, source, transport, target)
    offer = server.offer
    commands = (prompts.command_of(server, listed) for listed in offer.prompts)
    return ServerReport(
        entry.name,
        server.state,
        server.problem,
        source,
        transport,
        target,
        server.notices,
        [
            Offered(names.of_tool(entry.name, t["name"]), t.get("description", ""))
            for t in offer.tools
        ],
        [Offered(command.name, command.description) for command in commands],
        offer.has_resources,
    )


def _obstacle(entry: Entry, place: Workspace) -> str | None:
    """A server runs outside the sandbox, and the agent may have written one of its scripts."""
    if entry.source is None or entry.server is None:
        return None
    program = {"command": entry.server.command, "args": entry.server.args}
    changed = entry.source.untrusted_script(program, place.project, place.root)
    return f"{changed} changed after it was trusted; see `wakeline trust`" if changed else None
