"""`wakeline repair`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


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
