"""`wakeline fork`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from wakeline.cli import options, terminal
from wakeline.events.errors import UsageError


def fork(
    session: options.SessionRef,
    at: Annotated[
        int | None,
        Option(
            metavar="SEQ",
            min=0,
            help="Copy up to the event with this number, as `wakeline replay` shows it.",
        ),
    ] = None,
    cwd: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Make the new session work in this folder instead of the original one.",
        ),
    ] = None,
    worktree: Annotated[
        bool,
        Option(
            "--worktree",
            help="Work in a new git worktree, with the files as they were at that event.",
        ),
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Copy a session, up to any event, into a new session.

    The source can be another agent's history. Files are restored to that point only with
    --worktree.
    """
    from wakeline.cli import lookup
    from wakeline.events.store import home
    from wakeline.projections import catalog
    from wakeline.replay import fork as forks

    if worktree and cwd:
        raise UsageError(
            "a fork works either in --cwd or in a new --worktree; give only one of them"
        )
    made = forks.fork(
        lookup.for_reading(root, session), at, home(), Path.cwd(), cwd and cwd.resolve(), worktree
    )
    if made.moved_from:
        terminal.note(f"{made.moved_from} is gone, so the fork works in {made.cwd}", "yellow")
    if worktree:
        terminal.note(f"the files as they were then are in {made.worktree}", "dim")
    for name in made.unstored:
        terminal.note(
            f"{name} was too large to store, so the worktree lacks that version", "yellow"
        )
    for image in made.missing_images:
        terminal.note(f"the fork lacks {image.label}, whose stored copy is missing", "yellow")
    for loss in made.lost:
        terminal.error(f"the source is damaged, and the fork lacks: {loss}")
    if json:
        terminal.print_json(catalog.summary_of(made.path))
    else:
        terminal.out(made.id)
        terminal.note(f"continue with: wakeline resume {made.id} PROMPT", "dim")
    return int(bool(made.lost))
