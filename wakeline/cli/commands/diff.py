"""`wakeline diff`"""

from typing import Annotated

from wakeline.cli import options


def diff(
    a: Annotated[str, options.session_argument("The first session.", "A")],
    b: Annotated[str, options.session_argument("The second session.", "B")],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Compare two sessions.

    This shows where the sessions first differ, and compares their tool calls, outcome, tokens and
    cost.
    """
    from wakeline.cli import lookup
    from wakeline.cli.views import differences
    from wakeline.replay.diff import compare

    return differences.sessions(
        compare(lookup.for_reading(root, a), lookup.for_reading(root, b)), json
    )
