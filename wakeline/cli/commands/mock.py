"""`wakeline mock`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, terminal


def mock(
    script: Annotated[
        Path, Argument(metavar="SCRIPT", help="The YAML file that contains the replies.")
    ],
    port: Annotated[
        int,
        Option(
            min=0, max=65535, metavar="N", help="Listen on this port. The default is any free port."
        ),
    ] = 0,
    check_signatures: Annotated[
        bool,
        Option(
            "--check-signatures",
            help="Reject requests whose reasoning blocks are unsigned or misplaced.",
        ),
    ] = False,
    context_window: Annotated[
        int | None, Option(min=1, metavar="N", help="Reject requests that have more than N tokens.")
    ] = None,
    alternate_roles: Annotated[
        bool,
        Option(
            "--alternate-roles",
            help="Reject requests in which user and assistant messages do not alternate.",
        ),
    ] = False,
    json: options.Json = False,
) -> int:
    """Serve scripted replies as a local model API.

    The server listens on loopback, and supports OpenAI Chat Completions, OpenAI Responses and
    Anthropic Messages.
    """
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
