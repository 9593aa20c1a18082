"""`wakeline merge`"""

from wakeline.cli import options


def merge(
    session: options.SessionRef = "here",
    dry_run: options.DryRun = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Apply the changes in a session's worktree to your checkout.

    Use this after a workflow run or a session with --worktree. The changes are left uncommitted.
    """
    import asyncio

    from wakeline.cli import lookup
    from wakeline.cli.views import restores
    from wakeline.events.store import home
    from wakeline.runtime.snapshots import merge as merging

    log = lookup.for_writing(root, session)
    return restores.report(
        asyncio.run(merging.merge(log, home(), dry_run)), dry_run, json, root=root
    )
