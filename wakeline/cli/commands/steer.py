"""`wakeline steer`"""

from typing import Annotated

from typer import Argument

from wakeline.cli import options, terminal


def steer(
    run: Annotated[str, Argument(metavar="RUN", help="An id, a unique part of one, or `last`.")],
    note: Annotated[str, Argument(metavar="NOTE", help="What to say, or - for standard input.")],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Interrupt the task that is at work in a run, with a note."""
    import asyncio

    from wakeline.cli import foreground, mailbox
    from wakeline.events.store import Store
    from wakeline.runtime.workflows import steering

    log = Store.given(root).find(run)
    asyncio.run(steering.steer(log, foreground.read_prompt(note), "cli"))
    terminal.note("the task at work has the note")
    return mailbox.report(log, json)
