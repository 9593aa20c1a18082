"""What the commands that set up a project have in common."""

from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.cli import terminal

if TYPE_CHECKING:
    from wakeline.runtime.config.loader import Loaded
    from wakeline.runtime.setup.mcp import McpServers


def places() -> tuple[Path, Path]:
    """Wakeline's home, and the workspace that holds the current folder."""
    from wakeline.events.store import home
    from wakeline.tools.system.files import workspace_of

    return home(), workspace_of(Path.cwd())


def load_config(trust: bool) -> "Loaded":
    """The config for a command that only shows it. Untrusted files are left out, with a note."""
    from wakeline.runtime.config import loader
    from wakeline.runtime.config.trust import Untrusted

    home, workspace = places()
    try:
        return loader.load(home, workspace, trusted=trust)
    except Untrusted as error:
        terminal.note(f"left out: {error}", "yellow")
        return loader.load(home, None)


def mcp_servers(trust: bool) -> "McpServers":
    """The MCP servers of the current folder. None of them is started yet."""
    from wakeline.runtime.setup.mcp import McpServers
    from wakeline.runtime.workspace.location import Workspace

    home, root = places()
    return McpServers(load_config(trust), Workspace(root, root, root, home, in_worktree=False))
