"""`wakeline diff`"""

from typing import Annotated

from typer import Argument

from wakeline.cli import options


def diff(
    a: Annotated[str, Argument(metavar="A", help="A session.")],
    b: Annotated[str, Argument(metavar="B", help="Another.")],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show where two sessions part, and how their tools, outcome, tokens and cost differ."""
    from wakeline.cli import lookup
    from wakeline.cli.views import differences
    from wakeline.replay.diff import compare

    return differences.sessions(
        compare(lookup.for_reading(root, a), lookup.for_reading(root, b)), json
    )
