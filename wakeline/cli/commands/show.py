"""`wakeline show`"""

from wakeline.cli import options, terminal


def show(session: options.SessionRef, root: options.Root = None, json: options.Json = False) -> int:
    """Sum one session up: status, cost, tools, files, questions and children."""
    from wakeline.cli import lookup
    from wakeline.cli.views import sessions
    from wakeline.projections import catalog
    from wakeline.replay.usage.costs import priced_tree

    tree = priced_tree(catalog.tree_of(lookup.for_reading(root, session)))
    if json:
        terminal.print_json(tree.summary)
    elif tree.summary.format:
        terminal.out_lines(sessions.details(tree))
    return sessions.report_damage(tree.summaries())
