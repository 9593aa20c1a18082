"""`wakeline replay`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def replay(
    session: options.SessionRef,
    at: Annotated[
        int | None,
        Option(
            metavar="SEQ",
            min=0,
            help="Instead of the transcript, show what the model saw at the event with this "
            "number.",
        ),
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Show reasoning, context and long output in full.")
    ] = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Print a session as a transcript."""
    from wakeline.cli import lookup
    from wakeline.cli.views import transcripts

    path = lookup.for_reading(root, session)
    return transcripts.whole(path, full, json) if at is None else transcripts.moment(path, at, json)
