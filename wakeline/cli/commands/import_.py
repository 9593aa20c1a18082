"""`wakeline import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from wakeline.cli import options


def import_(
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="PATH...",
            help="The transcripts or logs to import, or folders that contain them.",
        ),
    ] = None,
    everywhere: options.All = False,
    json: options.Json = False,
) -> int:
    """Copy other agents' histories into wakeline.

    Run it again to add only what is new.
    """
    from wakeline.cli.views import imports
    from wakeline.events import homes
    from wakeline.events.errors import UsageError
    from wakeline.replay import importer

    if not (paths or everywhere):
        raise UsageError("name a transcript or a folder, such as ~/.claude/projects, or give --all")
    own, *others = homes.stores(None, everywhere)
    found = dict.fromkeys(importer.sources([*(paths or ()), *(store.root for store in others)]))
    return imports.report((importer.copy(source, own) for source in found), json)
