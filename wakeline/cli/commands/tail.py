"""`wakeline tail`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def tail(
    session: Annotated[
        str | None,
        options.session_argument(
            "The session to read, with its child sessions. The default is all sessions."
        ),
    ] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep printing new events as they are logged.")
    ] = False,
    count: Annotated[
        int, Option("--lines", "-n", min=0, metavar="N", help="Start with the last N events.")
    ] = 10,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="TYPE",
            help="Print only events of this type (tool/result) or group of types (tool). Can be "
            "repeated.",
        ),
    ] = None,
    root: options.Root = None,
    json: Annotated[
        bool,
        Option("--json", help="Print each event as a line of JSON, with a `session` key added."),
    ] = False,
) -> int:
    """Print the latest events, or follow new ones with -f."""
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
