"""`wakeline usage`"""

from typing import Annotated, Literal

from typer import Option

from wakeline.cli import options
from wakeline.events.errors import UsageError


def usage(
    by: Annotated[
        Literal["day", "model", "project", "session"],
        Option(metavar="WHAT", help="Group the totals by day, model, project or session."),
    ] = "day",
    folder: options.Folder = None,
    since: options.Since = None,
    until: options.Until = None,
    root: options.Root = None,
    everywhere: options.All = False,
    form: Annotated[
        Literal["table", "json", "csv"] | None,
        Option("--format", metavar="FORMAT", help="Print the report as table, json or csv."),
    ] = None,
    json: options.Json = False,
    csv: Annotated[bool, Option("--csv", help="Print the report as CSV.")] = False,
) -> int:
    """Report token usage and its cost at list prices."""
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
