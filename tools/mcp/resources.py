"""The three tools that reach the servers' resources, with dsh's names and arguments."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import structs

from wakeline.events import jsontext
from wakeline.tools.contract import AnyTool, Arguments, Context, Needs, ToolError, define, reading
from wakeline.tools.mcp import content, names
from wakeline.tools.mcp.calls import as_tool_error
from wakeline.tools.mcp.content import Json
from wakeline.tools.mcp.server import Server
from wakeline.tools.system.files import Files
from wakeline.tools.system.shell.hosts import ANY_HOST

_SHOWN = ("uri", "uriTemplate", "name", "description", "mimeType")


class ListArguments(Arguments, frozen=True):
    server: str
    cursor: str | None = None


class ReadArguments(Arguments, frozen=True):
    server: str
    uri: str


def tools_for(servers: Mapping[str, Server]) -> list[AnyTool]:
    def find(name: str) -> Server:
        if name not in servers:
            raise ToolError(f"No server `{name}` has resources; choose from {', '.join(servers)}.")
        return servers[name]

    async def list_resources(args: ListArguments, _: Context) -> str:
        with as_tool_error(server := find(args.server)):
            page = await server.request(lambda to: to.list_resources(args.cursor or None))
        return _listing(page, "resources")

    async def list_templates(args: ListArguments, _: Context) -> str:
        with as_tool_error(server := find(args.server)):
            page = await server.request(lambda to: to.list_templates(args.cursor or None))
        return _listing(page, "resourceTemplates")

    async def read(args: ReadArguments, context: Context) -> str:
        with as_tool_error(server := find(args.server)):
            result = await server.request(lambda to: to.read_resource(args.uri))
        return context.masking()(content.text_of(result["contents"], context.attach)) or "(empty)"

    known = f"`server` is one of: {', '.join(servers)}."
    paged = f"Pass a page's `nextCursor` as `cursor` for the next page. {known}"
    return [
        _tool(names.LIST_RESOURCES, f"List an MCP server's resources. {paged}", list_resources),
        _tool(names.LIST_TEMPLATES, f"List an MCP server's URI templates. {paged}", list_templates),
        _tool(names.READ_RESOURCE, f"Read a resource of an MCP server. {known}", read),
    ]


def _tool(name: str, description: str, run: Callable[[Any, Context], Awaitable[str]]) -> AnyTool:
    tool = define(description, effect="read", group=names.HELPER_GROUP, needs=_needs)(run)
    return replace(tool, name=name)


def _needs(args: ListArguments | ReadArguments, files: Files) -> Needs:
    """A server is outside the sandbox, so a URI is judged like a `read` or a fetch."""
    needs = Needs()
    if isinstance(args, ReadArguments) and (uri := urlsplit(args.uri)).scheme in ("file", ""):
        paths = (unquote(path) for path in (uri.netloc + uri.path, uri.path))
        if path := next((path for path in paths if os.path.lexists(files.cwd / path)), None):
            needs = reading(files, path)
    elif isinstance(args, ReadArguments) and uri.scheme in ("http", "https"):
        needs = Needs(hosts=[uri.hostname or ANY_HOST])
    return structs.replace(needs, policies=names.wildcards(args.server))


def _listing(page: Json, key: str) -> str:
    items = ({name: item[name] for name in _SHOWN if name in item} for item in page[key])
    rows = [jsontext.as_text(item) for item in items] or ["(none)"]
    return "\n".join(
        [*rows, f"nextCursor: {page['nextCursor']}"] if page.get("nextCursor") else rows
    )
