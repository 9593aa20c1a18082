"""`wakeline blame`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from wakeline.cli import options, terminal


def blame(
    file: Annotated[Path, Argument(metavar="FILE", exists=True, dir_okay=False)],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show the session, step, model and prompt that wrote each line of a file."""
    from wakeline.cli.views import files
    from wakeline.events.store import Store, home
    from wakeline.replay.blame import blame as blame_of

    found = blame_of(file, Store.given(root), home())
    if json:
        terminal.print_json(found)
    else:
        files.show_blame(found)
    for gap in found.gaps:
        terminal.note(f"warning: {gap}, so lines that it wrote may not be marked", "yellow")
    return 0
