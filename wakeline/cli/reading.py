"""The commands that read logs. They work offline, and never change what they read but
for `repair --apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, terminal


def ls(
    status: options.Statuses = None,
    folder: options.Folder = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = None,
    root: options.Root = None,
    everywhere: options.All = False,
    json: options.Json = False,
) -> int:
    """List sessions, the newest first."""
    from wakeline.cli.filters import session_filter
    from wakeline.cli.views import sessions
    from wakeline.events import homes
    from wakeline.projections import catalog

    wanted, stores = session_filter(status, folder, since, until), homes.stores(root, everywhere)
    found = list(filter(wanted, catalog.summaries_in(stores)))
    if json:
        terminal.print_json(found[:limit])
    elif found:
        terminal.out_lines(sessions.table(found, limit or 50))
    else:
        terminal.note(f"no sessions like that in {stores[0].root}", "dim")
    return sessions.report_damage(
        s for s in found if any(part.code != "torn-tail" for part in s.damage)
    )


def show(session: options.SessionRef, root: options.Root = None, json: options.Json = False) -> int:
    """Sum one session up: status, cost, tools, files, questions and children."""
    from wakeline.cli.views import sessions
    from wakeline.events import homes
    from wakeline.projections import catalog

    tree = catalog.tree_of(homes.find(root, session))
    if json:
        terminal.print_json(tree.summary)
    elif tree.summary.format:
        terminal.out_lines(sessions.details(tree))
    return sessions.report_damage(summary for _, summary in tree.walk())


def replay(
    session: options.SessionRef,
    at: Annotated[
        int | None,
        Option(metavar="SEQ", min=0, help="Show what the model saw at this event instead."),
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Unfold reasoning, context and long output.")
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Print a session as a transcript."""
    from wakeline.cli.views import transcripts
    from wakeline.events import homes

    path = homes.find(root, session)
    return transcripts.whole(path, full, json) if at is None else transcripts.moment(path, at, json)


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
    from wakeline.cli.views import events
    from wakeline.events import homes
    from wakeline.events.store import Store
    from wakeline.replay.labels import type_filter
    from wakeline.replay.tail import Tail

    store = Store(root) if follow else Store.given(root)  # it may be yet to be made
    wanted = type_filter([name.strip() for given in types or () for name in given.split(",")])
    log = None if session is None else homes.find(root, session)
    return events.tail(Tail(store, log, wanted), count, follow, json)


def audit(
    sessions: Annotated[
        list[str] | None,
        Argument(metavar="SESSION...", help="With their children. If left out, all."),
    ] = None,
    expect: Annotated[
        str | None,
        Option(metavar="HASH", help="A head hash that you kept, to check the log against."),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    root: options.Root = None,
    everywhere: options.All = False,
    json: options.Json = False,
) -> int:
    """Check that logs are whole and unchanged, and list what is worth a look."""
    from wakeline.cli.filters import session_filter
    from wakeline.cli.views import findings
    from wakeline.events import homes
    from wakeline.projections import catalog

    wanted, expect = session_filter(None, None, since, until), findings.head(expect, sessions)
    trees = [catalog.tree_of(homes.find(root, reference)) for reference in sessions or ()]
    named = {summary.path: summary for tree in trees for _, summary in tree.walk()}
    found = named.values() if trees else catalog.summaries_in(homes.stores(root, everywhere))
    return findings.audit(filter(wanted, found), expect, json)


def repair(
    session: options.SessionRef,
    apply: Annotated[
        bool, Option("--apply", help="Do it. The original is kept beside the log.")
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show how a damaged log would be rescued, and what is lost."""
    from wakeline.cli.views import findings
    from wakeline.events.store import Store

    return findings.repair(Store.given(root).find(session), apply, json)


def import_(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH...", help="Transcripts or logs, or folders of them."),
    ] = None,
    everywhere: options.All = False,
    json: options.Json = False,
) -> int:
    """Copy other agents' histories into the store. Running it again adds what is new."""
    from wakeline.cli.views import imports
    from wakeline.events import homes
    from wakeline.events.errors import UsageError
    from wakeline.replay import importer

    if not (paths or everywhere):
        raise UsageError("name a transcript or a folder, such as ~/.claude/projects, or give --all")
    own, *others = homes.stores(None, everywhere)
    found = dict.fromkeys(importer.sources([*(paths or ()), *(store.root for store in others)]))
    return imports.report((importer.copy(source, own) for source in found), json)
