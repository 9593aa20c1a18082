"""The commands for testing agents: `rerun`, `fork`, `diff` and `mock`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, terminal


def rerun(
    session: options.SessionRef,
    live_tools: Annotated[
        bool, Option("--live-tools", help="Run the real tools, in a clone at the recorded commit.")
    ] = False,
    workspace: Annotated[
        Path | None,
        Option(metavar="DIR", help="Run them in this folder instead. They will change it."),
    ] = None,
    role: options.Role = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Play a session's recorded replies to today's runtime, and report the first difference."""
    from wakeline.cli import foreground, questions
    from wakeline.cli.views import differences
    from wakeline.events.errors import UsageError
    from wakeline.events.store import Store
    from wakeline.replay.rerun import run as reruns
    from wakeline.runtime.setup.resolve import Options

    if workspace and not live_tools:
        raise UsageError("--workspace is where tools run, so it needs --live-tools")
    chosen = Options(flags=foreground.flags(role, None, allow, sandbox, None, None), trust=trust)
    asker = questions.ask if questions.is_possible() else None
    path = Store.given(root).find(session)
    work = reruns.rerun(path, chosen, live=live_tools, folder=workspace, asker=asker)
    return differences.rerun(foreground.interruptibly(work), json)


def fork(
    session: options.SessionRef,
    at: Annotated[int | None, Option(metavar="SEQ", min=0, help="The last event to keep.")] = None,
    cwd: Annotated[
        Path | None,
        Option(
            metavar="DIR", exists=True, file_okay=False, help="Work here, not where the source did."
        ),
    ] = None,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Make a new session from the start of any log. Files are not rolled back."""
    from wakeline.events import homes
    from wakeline.events.store import home
    from wakeline.projections import catalog
    from wakeline.replay import fork as forks

    made = forks.fork(homes.find(root, session), at, home(), Path.cwd(), cwd and cwd.resolve())
    summary = catalog.summary_of(made.path)
    if made.moved_from:
        terminal.note(f"{made.moved_from} is gone, so the fork works in {summary.cwd}", "yellow")
    for loss in made.lost:
        terminal.error(f"the source is damaged, and the fork lacks: {loss}")
    if json:
        terminal.print_json(summary)
    else:
        terminal.out(summary.id)
        terminal.note(f"go on with: wakeline resume {summary.id} PROMPT", "dim")
    return int(bool(made.lost))


def diff(
    a: Annotated[str, Argument(metavar="A", help="A session.")],
    b: Annotated[str, Argument(metavar="B", help="Another.")],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show where two sessions part, and how their tools, outcome, tokens and cost differ."""
    from wakeline.cli.views import differences
    from wakeline.events import homes
    from wakeline.replay.diff import compare

    return differences.sessions(compare(homes.find(root, a), homes.find(root, b)), json)


def mock(
    script: Annotated[Path, Argument(metavar="SCRIPT", help="A YAML file of replies.")],
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="A free one if left out.")] = 0,
    check_signatures: Annotated[
        bool,
        Option("--check-signatures", help="Refuse reasoning that is unsigned or out of place."),
    ] = False,
    context_window: Annotated[
        int | None, Option(min=1, metavar="N", help="Refuse requests of more tokens.")
    ] = None,
    alternate_roles: Annotated[
        bool, Option("--alternate-roles", help="Demand that user and assistant take turns.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Serve a script on loopback, as chat completions, Anthropic Messages and OpenAI Responses."""
    import signal

    from wakeline.events.errors import UsageError
    from wakeline.runtime.models.script import Script
    from wakeline.testing.dialects.base import Checks
    from wakeline.testing.mock import MockServer

    checks = Checks(check_signatures, context_window, alternate_roles)
    stops = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    try:
        server = MockServer(Script.load(script), port, keep=False, checks=checks)
    except OSError as error:
        raise UsageError(
            f"cannot listen on port {port}: {error.strerror}; choose another"
        ) from None
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)  # before there are threads to inherit it
    with server:
        if json:
            terminal.print_json_line(b'{"url":"%s"}' % server.url.encode())
        else:
            terminal.out(server.url)
        terminal.note(f"OPENAI_BASE_URL={server.url}/v1 ANTHROPIC_BASE_URL={server.url}", "dim")
        signal.sigwait(stops)
    for fault in server.faults():
        terminal.note(fault, "yellow")
    return 0
