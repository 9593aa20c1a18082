"""Runs a command that the user typed, as their own shell would: unsandboxed, with their keys.

The model sees the output with its secrets masked. Snapshots count what the command changes as the
user's own work, so an undo keeps it.
"""

import os
from contextlib import aclosing

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source, new_id
from wakeline.events.secrets import Masker
from wakeline.events.secrets.stream import MaskedStream, Write
from wakeline.projections.inbox import USER_COMMAND
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace.commands import output_folder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.sandbox.base import Access, Command
from wakeline.tools.system.sandbox.none import NoSandbox
from wakeline.tools.system.sandbox.program import which
from wakeline.tools.system.secretfiles import SecretFiles

TIMEOUT = 3600  # seconds


async def run(
    command: str, session: Session, workspace: Workspace, secrets: SecretFiles, show: Write
) -> tuple[int, v.UserMessage]:
    """Return the exit code and the message for the model. `show` gets the output unmasked."""
    output = Clipper(output_folder(session) / f"user-{new_id()[:8]}.txt")
    variables = Masker.of_variables(os.environ)
    stream = MaskedStream(output.write, lambda: variables)
    argv = [which("bash", workspace.root) or "/bin/bash", "-c", command]
    with secrets.mask(stream.write) as keep:

        def write(data: bytes) -> None:
            show(data)
            keep(data)

        async with aclosing(NoSandbox()) as shell:
            given = Command(argv, workspace.cwd, os.environ, new_id(), Access(), write, TIMEOUT)
            ended = await shell.run(given)
    stream.close()
    ending = "It timed out" if ended.timed_out else f"It exited with {ended.code}"
    shown = variables.mask(command)
    text = (
        f"The user ran this command themselves, outside your sandbox:\n{shown}\n"
        f"{ending}, and printed:\n{output.text().rstrip() or '[nothing]'}"
    )
    return ended.code, v.UserMessage.of(text, Source(USER_COMMAND, summary=shown[:200]))
