"""`wakeline steer`"""

from typing import Annotated

from typer import Argument

from wakeline.cli import options, terminal


def steer(
    run: Annotated[str, Argument(metavar="RUN", help="An id, a unique part of one, or `last`.")],
    note: Annotated[str, Argument(metavar="NOTE", help="What to say, or - for standard input.")],
    stdin: options.Stdin = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Interrupt the task that is at work in a run, with a note."""
    import asyncio

    from wakeline.cli import lookup, mailbox
    from wakeline.cli.prompt import read_prompt
    from wakeline.runtime.workflows import steering

    log = lookup.for_writing(root, run)
    asyncio.run(steering.steer(log, read_prompt(note, stdin), "cli"))
    terminal.note("the task at work has the note")
    return mailbox.report(log, json)
