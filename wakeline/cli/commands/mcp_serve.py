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
        Option(
            metavar="DIR",
            help="Serve the sessions of the project in this folder instead of the current one.",
        ),
    ] = None,
    all_projects: Annotated[
        bool, Option("--all-projects", help="Serve the sessions of every project.")
    ] = False,
    root: options.Root = None,
) -> int:
    """Let another agent read this project's sessions over MCP.

    The server uses standard input and output, and has tools for search, show and blame.
    """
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
