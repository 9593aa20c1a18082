"""Lists the MCP servers, and says which of them a session would start. It starts none."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.doctor.check import Check
from wakeline.runtime.setup.mcp import McpServers
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.mcp.server import Launch


def examine(loaded: Loaded, home: Path, workspace: Path) -> Iterator[Check]:
    servers = McpServers(loaded, Workspace(workspace, workspace, workspace, home, False))
    for one in servers.report():
        name = f"`{one.name}` of {one.source}"
        if one.state == "skipped":
            is_meant = one.reason == "disabled"
            yield Check("mcp", "ok" if is_meant else "warning", f"{name} is skipped: {one.reason}")
        elif troubles := [*one.warnings, *_missing_program(servers.servers[one.name].launch)]:
            yield Check("mcp", "warning", f"{name} is active, but it {'; it '.join(troubles)}")
        else:
            yield Check("mcp", "ok", f"{name} is active; `wakeline mcp list` tries it")


def _missing_program(launch: Launch) -> Iterator[str]:
    if command := launch.definition.command:
        program = str(launch.cwd / command) if "/" in command else command
        if not shutil.which(program, path=launch.definition.env.get("PATH")):
            yield f"runs `{command}`, which is not installed"
