"""`wakeline cancel`"""

from wakeline.cli import options, terminal


def cancel(
    session: options.SessionRef, root: options.Root = None, json: options.Json = False
) -> int:
    """Stop a queued, running or waiting session.

    You can resume the session later.
    """
    from wakeline.cli import lookup
    from wakeline.events.storage import remote_of
    from wakeline.projections import catalog
    from wakeline.runtime.calls.approvals import person
    from wakeline.runtime.host import control

    if root and remote_of(root):
        from wakeline.cli import on_fleet

        if (log := on_fleet.cancel(root, session, json)) is None:
            return 0
    else:
        log = lookup.for_writing(root, session)
    if not control.cancel(log, person("cli")):
        terminal.note("there is nothing to cancel")
    after = catalog.summary_of(log)
    terminal.note(f"{after.id} is {after.status}")
    if json:
        terminal.print_json(after)
    return 0
