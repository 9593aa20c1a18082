"""`wakeline changes`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, terminal


def changes(
    session: options.SessionRef = "here",
    turn: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Show only the changes of turn N. A turn is the agent's work on one prompt.",
        ),
    ] = None,
    stat: Annotated[
        bool, Option("--stat", help="List the changed files without their diffs.")
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show a session's changes to files as a diff.

    Edits that you made during the session are left out, unless an agent's command was running at
    the time.
    """
    from wakeline.cli import lookup
    from wakeline.cli.views import files
    from wakeline.events.store import home
    from wakeline.replay.changes import changes as changes_of

    found = changes_of(lookup.for_reading(root, session), home(), turn)
    if json:
        terminal.print_json(found)
    else:
        files.show_changes(found, stat)
    return files.report_gaps(found.gaps)
