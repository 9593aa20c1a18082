"""`wakeline ls`"""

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
    """List sessions, newest first."""
    from wakeline.cli.filters import session_filter
    from wakeline.cli.views import sessions
    from wakeline.events import homes
    from wakeline.events.storage import remote_of
    from wakeline.projections import catalog
    from wakeline.replay.usage.costs import priced

    select, stores = session_filter(status, folder, since, until), homes.stores(root, everywhere)
    everything = catalog.summaries_in(stores)
    if root and remote_of(root):
        from wakeline.cli import fleet_sessions

        everything = fleet_sessions.listed(root, everything)
    found = select(everything)
    if json:
        terminal.print_json(priced(found[:limit], everything))
    elif found:
        terminal.out_lines(sessions.table(found, limit or 50, everything))
    elif everything:
        terminal.note("no sessions match the filters", "dim")
    else:
        others = ", or in other agents' histories" if everywhere else ""
        terminal.note(f"no sessions found in {stores[0]}{others}", "dim")
    return sessions.report_damage(
        s for s in found if any(part.code != "torn-tail" for part in s.damage)
    )
