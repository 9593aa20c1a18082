"""`wakeline search`"""

from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options


def search(
    text: Annotated[
        str,
        Argument(
            metavar="TEXT",
            help="The literal text to find, ignoring case. If it starts with a dash, put -- "
            "before it.",
        ),
    ],
    tools: Annotated[
        list[str] | None,
        Option(
            "--tool",
            metavar="NAME",
            help="Search only this tool's calls and results. Can be repeated.",
        ),
    ] = None,
    status: options.Statuses = None,
    folder: options.Folder = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = None,
    root: options.Root = None,
    everywhere: options.All = False,
    json: options.Json = False,
) -> int:
    """Search sessions for text.

    This searches prompts, answers, commands and tool results, newest session first.
    """
    from wakeline.cli import filters
    from wakeline.cli.views import hits, index_notes
    from wakeline.events.homes import stores
    from wakeline.replay.search import search

    with index_notes.progress_bar() as progress:
        found = search(
            stores(root, everywhere),
            text,
            filters.scope(folder, since, until),
            tools=filters.names(tools),
            statuses=filters.known_statuses(status),
            limit=limit or (None if json else 50),
            progress=progress,
        )
    hits.show(found, json)
    return index_notes.report_damage(found.damage)
