"""`wakeline steer`"""

from typing import Annotated

from typer import Argument

from wakeline.cli import options, terminal


def steer(
    run: Annotated[
        str,
        options.session_argument(
            "The workflow run's id, a unique part of the id, `here` (the newest session in this "
            "repository or folder) or `last` (the newest anywhere).",
            "RUN",
        ),
    ],
    note: Annotated[
        str,
        Argument(metavar="NOTE", help="The text to send. Pass - to read it from standard input."),
    ],
    stdin: options.Stdin = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Interrupt a workflow's current task with new instructions."""
    import asyncio

    from wakeline.cli import lookup, mailbox
    from wakeline.cli.prompt import read_prompt
    from wakeline.runtime.workflows import steering

    log = lookup.for_writing(root, run)
    asyncio.run(steering.steer(log, read_prompt(note, stdin), "cli"))
    terminal.note("the note was sent to the running task")
    return mailbox.report(log, json)
