"""`wakeline trust`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, project, terminal


def trust(
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be trusted, without trusting it.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Allow wakeline to use this project's settings.

    This trusts the current content of the project's config, MCP servers, hooks and rules. They can
    run commands, so read them first with --dry-run.
    """
    from wakeline.cli.views.trust import report
    from wakeline.runtime.config.project import pin

    files, sources = pin(*project.places(), dry_run)
    report(files, sources, dry_run, json)
    if any(not one.inactive for one in sources) and not (dry_run or json):
        terminal.note(
            "an open session uses these settings once it is resumed, or after /clear", "dim"
        )
    return 0
