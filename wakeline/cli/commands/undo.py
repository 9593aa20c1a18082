"""`wakeline undo`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def undo(
    session: options.SessionRef = "here",
    to: Annotated[
        int | None,
        Option(
            metavar="SEQ",
            min=0,
            help="Undo all changes after the event with this number, as `wakeline replay` shows "
            "it.",
        ),
    ] = None,
    force: options.Force = False,
    dry_run: options.DryRun = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Undo the file changes that the agent made in its last turn.

    A turn is the agent's work on one prompt. Edits that you made since then are kept.
    """
    import asyncio

    from wakeline.cli import lookup
    from wakeline.cli.views import restores
    from wakeline.events.store import home
    from wakeline.runtime.snapshots import undo as undoing

    log = lookup.for_writing(root, session)
    return restores.report(
        asyncio.run(undoing.undo(log, home(), to, force, dry_run)), dry_run, json, root=root
    )
