"""Stands in for the tools of MCP servers where a log is read or played without those servers."""

from dataclasses import replace
from typing import NoReturn

from wakeline.tools.contract import AnyTool, ToolError
from wakeline.tools.mcp import calls, names, resources, search


def stand_in(name: str) -> AnyTool | None:
    """It renders values and passes the gate as the real one does, but is never offered."""
    if name in names.HELPERS:
        helpers = [search.tool_for((), 0), *resources.tools_for({})]
        tool = next(tool for tool in helpers if tool.name == name)
    elif names.is_valid(name):
        _, server, own_name = name.split("__", 2)
        tool = calls.define(server, own_name, "", {}, _refuse)
    else:
        return None
    return replace(tool, name=name, deferred=True)


async def _refuse(*_: object) -> NoReturn:
    raise ToolError("Its MCP server is not running.")
