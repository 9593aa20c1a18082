"""`wakeline rerun`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from wakeline.cli import options, terminal


def rerun(
    session: options.SessionRef,
    live_tools: Annotated[
        bool,
        Option(
            "--live-tools",
            help="Run the tools for real, in a clone of the repository at the recorded commit.",
        ),
    ] = False,
    workspace: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="With --live-tools, run the tools in this folder instead of a clone. They can "
            "change its files.",
        ),
    ] = None,
    role: options.Role = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Run a recorded session again as a regression test.

    This feeds the recorded model replies to the installed wakeline, and reports the first
    difference. No model is called.
    """
    from wakeline.cli import foreground, lookup, questions
    from wakeline.cli.views import differences
    from wakeline.events.errors import UsageError
    from wakeline.replay.rerun import run as reruns

    if workspace and not live_tools:
        raise UsageError(
            "--workspace sets the folder in which real tools run, so it needs --live-tools"
        )
    chosen = foreground.options(None, role, None, allow, sandbox, None, None, trust=trust)
    asker = questions.ask if terminal.can_ask() else None
    path = lookup.for_writing(root, session)
    work = reruns.rerun(path, chosen, live=live_tools, folder=workspace, asker=asker)
    return differences.rerun(foreground.interruptibly(work), json)
