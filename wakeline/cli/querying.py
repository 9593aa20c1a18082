"""The commands that ask about all sessions at once. They work offline, from an index."""

from typing import Annotated, Literal

from typer import Argument, Option

from wakeline.cli import options
from wakeline.events.errors import UsageError


def search(
    text: Annotated[
        str, Argument(metavar="TEXT", help="Taken as it is, in any case. Put -- before a dash.")
    ],
    tools: Annotated[
        list[str] | None,
        Option("--tool", metavar="NAME", help="Only its calls and results; can be repeated."),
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
    """Find text in prompts, answers, commands and results, the newest session first."""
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


def usage(
    by: Annotated[
        Literal["day", "model", "project", "session"],
        Option(metavar="WHAT", help="A row for each day, model, project or session."),
    ] = "day",
    folder: options.Folder = None,
    since: options.Since = None,
    until: options.Until = None,
    root: options.Root = None,
    everywhere: options.All = False,
    form: Annotated[
        Literal["table", "json", "csv"] | None,
        Option("--format", metavar="FORMAT", help="table, json or csv."),
    ] = None,
    json: options.Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> int:
    """Add up tokens, and what they cost at list prices."""
    from wakeline.cli import filters
    from wakeline.cli.views import index_notes
    from wakeline.cli.views import usage as spending
    from wakeline.events.homes import stores
    from wakeline.replay.usage import report

    forms = {name for name in (form, json and "json", csv and "csv") if name}
    if len(forms) > 1:
        raise UsageError(f"choose one format, not {' and '.join(sorted(forms))}")
    scope = filters.scope(folder, since, until)
    with index_notes.progress_bar() as progress:
        spent = report(stores(root, everywhere), by, scope, progress=progress)
    spending.show(spent, forms.pop() if forms else "table")
    return index_notes.report_damage(spent.damage)
