"""`wakeline clean`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, terminal
from wakeline.events.errors import UsageError


def clean(
    older_than: Annotated[
        str | None,
        Option(
            metavar="WHEN",
            help="Remove only what was last used before this date, or longer ago than an age "
            "such as 3d.",
        ),
    ] = None,
    caches: Annotated[
        bool, Option("--caches", help="Also remove package caches and indexes.")
    ] = False,
    logs: Annotated[
        bool,
        Option(
            "--logs", help="Also delete whole sessions permanently. This requires --older-than."
        ),
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be removed, without removing it.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Show wakeline's disk usage, and free space.

    By default, this removes unused temporary folders and the worktrees of finished sessions.
    """
    from wakeline.cli import filters
    from wakeline.cli.views import storage
    from wakeline.events.store import home
    from wakeline.runtime.host.clean import Choices, Cleaner

    before = None
    if older_than is not None:
        before = filters.parse_time(older_than, "--older-than", end_of_day=False).timestamp()
    elif logs:
        raise UsageError(
            "--logs deletes sessions permanently, so it needs an age, such as --older-than 30d"
        )
    choices = Choices(before, caches, logs, dry_run)
    items = Cleaner(home(), choices).run()
    if json:
        terminal.print_json([item for item in items if choices.covers(item.kind)])
    else:
        storage.show(list(items), choices)
    return 0
