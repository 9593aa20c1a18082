"""`wakeline tail`"""

from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options


def tail(
    session: Annotated[
        str | None,
        Argument(metavar="SESSION", help="With its children. If left out, all sessions."),
    ] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on with new events as they land.")
    ] = False,
    count: Annotated[
        int, Option("--lines", "-n", min=0, metavar="N", help="How many to start with.")
    ] = 10,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="TYPE", help="Such as tool/result, or tool. Can be repeated."),
    ] = None,
    root: options.Root = None,
    json: Annotated[bool, Option("--json", help="One event a line, with `session` added.")] = False,
) -> int:
    """Print the last events, and with -f the new ones."""
    from wakeline.cli import databases, lookup
    from wakeline.cli.views import events
    from wakeline.events.store import Store
    from wakeline.replay.labels import type_filter
    from wakeline.replay.tail import Tail

    store = Store(root) if follow else Store.given(root)  # it may be yet to be made
    wanted = type_filter([name.strip() for given in types or () for name in given.split(",")])
    log = None if session is None else lookup.for_reading(root, session)
    with databases.kept_current(root if follow else None):
        return events.tail(Tail(store, log, wanted), count, follow, json)
