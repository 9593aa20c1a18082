"""`wakeline clean`"""

from wakeline.cli import options, terminal


def clean(json: options.Json = False) -> int:
    """Remove the worktrees and temp folders of finished sessions, unless they hold unsaved work."""
    from wakeline.events.store import home
    from wakeline.runtime.host.clean import remove_finished

    results = list(remove_finished(home()))
    if json:
        terminal.print_json(results)
        return 0
    for result in results:
        reason = result.kept_because
        terminal.out(f"kept {result.path}: {reason}" if reason else f"removed {result.path}")
    if not results:
        terminal.note("nothing to clean", "dim")
    return 0
