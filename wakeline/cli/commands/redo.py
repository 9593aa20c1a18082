"""`wakeline redo`"""

from wakeline.cli import options


def redo(
    session: options.SessionRef = "here",
    force: options.Force = False,
    dry_run: options.DryRun = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Restore the changes that the last undo removed."""
    import asyncio

    from wakeline.cli import lookup
    from wakeline.cli.views import restores
    from wakeline.events.store import home
    from wakeline.runtime.snapshots import undo as undoing

    log = lookup.for_writing(root, session)
    return restores.report(
        asyncio.run(undoing.redo(log, home(), force, dry_run)), dry_run, json, root=root
    )
