"""Reads the MCP servers that an editor gives a session."""

from collections.abc import Callable, Sequence

from acp import schema

from wakeline.tools.mcp.definition import McpServer

Given = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


def read(given: Sequence[Given], notify: Callable[[str], None]) -> dict[str, McpServer]:
    """A server that cannot be used is skipped with a notice, so that the session still opens."""
    servers = {}
    for server in given:
        try:
            servers[server.name] = _definition(server)
        except ValueError as error:
            notify(f"skipped the editor's MCP server `{server.name}`: {error}")
    return servers


def _definition(server: Given) -> McpServer:
    if isinstance(server, schema.McpServerStdio):
        env = {variable.name: variable.value for variable in server.env}
        return McpServer(type="stdio", command=server.command, args=tuple(server.args), env=env)
    if isinstance(server, schema.AcpMcpServer):
        raise ValueError("the type `acp` is not supported; use stdio, http or sse")
    headers = {header.name: header.value for header in server.headers}
    return McpServer(type=server.type, url=server.url, headers=headers)
