"""`wakeline mcp serve`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from wakeline.cli import options
from wakeline.events.errors import UsageError


def serve(
    project: Annotated[
        Path | None,
        Option(metavar="DIR", help="Offer this folder's project, and not the current one."),
    ] = None,
    all_projects: Annotated[
        bool, Option("--all-projects", help="Offer the sessions of every project.")
    ] = False,
    root: options.Root = None,
) -> int:
    """Let another agent search, show and blame this project's sessions, over MCP on stdio."""
    from wakeline.cli import databases
    from wakeline.events.homes import stores
    from wakeline.history import server
    from wakeline.history.scope import HistoryScope

    folder = Path(os.path.realpath(os.path.expanduser(project or ".")))
    if not folder.is_dir():
        raise UsageError(f"--project {project} is not a folder")
    with databases.kept_current(root):
        server.build(
            HistoryScope(stores(root, everywhere=root is None), folder, all_projects)
        ).run()
    return 0
