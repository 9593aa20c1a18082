"""`wakeline message`"""

from typing import Annotated

from typer import Argument

from wakeline.cli import options, terminal


def message(
    session: options.SessionRef,
    text: Annotated[
        str,
        Argument(metavar="TEXT", help="The text to send. Pass - to read it from standard input."),
    ],
    stdin: options.Stdin = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Send a message to a session.

    The model reads the message in its next request.
    """
    from wakeline.cli import lookup, mailbox
    from wakeline.cli.prompt import read_prompt
    from wakeline.events import vocabulary as v
    from wakeline.events.errors import UsageError
    from wakeline.events.mailbox import Mail
    from wakeline.events.messages import Source
    from wakeline.projections import catalog
    from wakeline.runtime.host import control

    log = lookup.for_writing(root, session)
    if catalog.summary_of(log).kind == "run":
        raise UsageError(
            "a workflow run takes no message; use `wakeline steer` to send a note to its current "
            "task"
        )
    control.send(
        log,
        Mail(message=v.UserMessage.of(read_prompt(text, stdin), Source("user", channel="cli"))),
    )
    terminal.note("the message is queued for the session's next step")
    return mailbox.report(log, json)
