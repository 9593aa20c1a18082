"""`wakeline show`"""

from wakeline.cli import options, terminal


def show(session: options.SessionRef, root: options.Root = None, json: options.Json = False) -> int:
    """Summarize a session: its status, cost, tools and files.

    The summary also lists open questions and child sessions.
    """
    from wakeline.cli import lookup
    from wakeline.cli.views import sessions
    from wakeline.events.storage import remote_of
    from wakeline.events.store import Store
    from wakeline.projections import catalog
    from wakeline.replay.usage.costs import priced_tree

    if root and remote_of(root) and "/" not in session:
        from wakeline.cli import fleet_sessions

        session = fleet_sessions.session_of(root, session)
        log = Store(root).log_of(session)
        tree = priced_tree(catalog.tree_of(log)) if log else None
        summary = fleet_sessions.summary_of(root, session, tree.summary if tree else None)
    else:
        tree = priced_tree(catalog.tree_of(lookup.for_reading(root, session)))
        summary = tree.summary
    if json:
        terminal.print_json(summary)
    elif tree is None:
        terminal.out_lines(sessions.details_without_log(summary))
    elif summary.format:
        terminal.out_lines(sessions.details(tree, summary))
    return sessions.report_damage(tree.summaries() if tree else ())
