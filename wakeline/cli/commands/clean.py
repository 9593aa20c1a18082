"""`wakeline clean`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, terminal
from wakeline.events.errors import UsageError


def clean(
    older_than: Annotated[
        str | None,
        Option(metavar="WHEN", help="Only what was last used before an age such as 3d, or a date."),
    ] = None,
    caches: Annotated[
        bool, Option("--caches", help="Also remove package caches and indexes.")
    ] = False,
    logs: Annotated[
        bool, Option("--logs", help="Also remove whole sessions, for good. Needs --older-than.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be removed, and change nothing.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Show what takes space, and remove idle temp folders and finished worktrees."""
    from wakeline.cli import filters
    from wakeline.cli.views import storage
    from wakeline.events.store import home
    from wakeline.runtime.host.clean import Choices, Cleaner

    before = None
    if older_than is not None:
        before = filters.parse_time(older_than, "--older-than", end_of_day=False).timestamp()
    elif logs:
        raise UsageError("--logs removes sessions for good, so it needs an age: --older-than 30d")
    choices = Choices(before, caches, logs, dry_run)
    items = Cleaner(home(), choices).run()
    if json:
        terminal.print_json([item for item in items if choices.covers(item.kind)])
    else:
        storage.show(list(items), choices)
    return 0
