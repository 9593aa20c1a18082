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
    from wakeline.cli import lookup
    from wakeline.cli.views import findings

    return findings.repair(lookup.for_writing(root, session), apply, json)
