"""`wakeline audit`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def audit(
    sessions: Annotated[
        list[str] | None,
        options.session_argument(
            "The sessions to check, with their child sessions. The default is all sessions.",
            "SESSION...",
        ),
    ] = None,
    expect: Annotated[
        str | None,
        Option(
            metavar="HASH",
            help="Check the log against the hash that an earlier audit printed after `head`.",
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    root: options.Root = None,
    everywhere: options.All = False,
    json: options.Json = False,
) -> int:
    """Check logs for damage, tampering and risky actions."""
    from wakeline.cli import lookup
    from wakeline.cli.filters import session_filter
    from wakeline.cli.views import findings
    from wakeline.events import homes
    from wakeline.projections import catalog

    select, expect = session_filter(None, None, since, until), findings.head(expect, sessions)
    trees = [catalog.tree_of(lookup.for_reading(root, reference)) for reference in sessions or ()]
    named = {summary.path: summary for tree in trees for summary in tree.summaries()}
    stores = [] if trees else homes.stores(root, everywhere)
    found = list(named.values()) if trees else catalog.summaries_in(stores)
    listed = {summary.path for summary in found}
    unlisted = [log for store in stores for log in store.logs() if str(log) not in listed]
    return findings.audit(select(found), expect, json, unlisted)
