"""`wakeline repair`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def repair(
    session: options.SessionRef,
    apply: Annotated[
        bool, Option("--apply", help="Repair the log. The original file is kept beside it.")
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Recover a damaged session log.

    Without --apply, this only shows what would be recovered and what would be lost.
    """
    from wakeline.cli import lookup
    from wakeline.cli.views import findings

    return findings.repair(lookup.for_writing(root, session), apply, json)
