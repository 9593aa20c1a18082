"""Makes a `Tool` of each tool that a server lists."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from wakeline.tools.contract import AnyTool, Context, Needs, Tool, ToolError
from wakeline.tools.mcp import content, names
from wakeline.tools.mcp.content import Json
from wakeline.tools.mcp.errors import NoAnswer, ServerError
from wakeline.tools.mcp.server import Server

_MAX_DESCRIPTION = 4000  # characters


def tool_of(server: Server, listed: Json) -> AnyTool:
    async def run(arguments: Json, context: Context) -> str | content.Structured:
        with as_tool_error(server, "The call may have taken effect, and was not sent again."):
            result = await server.call(listed["name"], arguments, context.report_progress)
        if result.get("isError"):
            raise ToolError(context.masking()(content.render(content.of_result(result, None))))
        value, mask = content.of_result(result, context.attach), context.masking()
        if (text := mask(content.render(value))) != content.render(value):
            return text  # The structured form would have the secret too.
        return value

    description = listed.get("description") or listed.get("title") or listed["name"]
    return define(
        server.name, listed["name"], description[:_MAX_DESCRIPTION], listed["inputSchema"], run
    )


def define(
    server: str,
    name: str,
    description: str,
    schema: Json,
    run: Callable[[Json, Context], Awaitable[Any]],
) -> AnyTool:
    """The tool is irreversible, whatever its server hints."""
    own, every = names.wildcards(server)
    # A rule that was written for Claude Code has the name without the hash.
    needs = Needs(policies=(names.plain(f"{names.PREFIX}{server}__{name}"), own, every))
    return Tool(
        names.of_tool(server, name),
        description,
        schema,
        cast(Any, str | content.Structured),
        run,
        content.render,
        group=names.GROUP,
        needs=lambda *_: needs,
        writes_anywhere=True,
    )


@contextmanager
def as_tool_error(server: Server, if_unanswered: str = "") -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        more = if_unanswered if isinstance(error, NoAnswer) else ""
        text = f"The MCP server `{server.name}` {str(error).rstrip('.')}. {more}"
        raise ToolError(text.strip()) from None
