"""`wakeline blame`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, terminal


def blame(
    file: Annotated[
        Path, Argument(metavar="FILE", exists=True, dir_okay=False, help="The file to annotate.")
    ],
    everywhere: Annotated[
        bool, Option("--all", help="Also match lines against the edits in other agents' histories.")
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show which session and prompt wrote each line of a file."""
    from wakeline.cli.views import files
    from wakeline.events import homes
    from wakeline.events.store import home
    from wakeline.replay.blame import blame as blame_of

    stores = homes.stores(root, everywhere)
    # The store that `--root` names may be another agent's.
    found = blame_of(file, stores[0], home(), infer_from=stores if everywhere or root else ())
    if json:
        terminal.print_json(found)
    else:
        files.show_blame(found)
    for gap in found.gaps:
        terminal.note(f"warning: {gap}, so an agent's lines may not be marked", "yellow")
    return 0
