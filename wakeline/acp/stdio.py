"""Serves one editor on standard input and output, until it goes away."""

import asyncio
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from wakeline.acp.reader import CheckedReader
from wakeline.events.errors import UsageError
from wakeline.runtime.setup.options import Options
from wakeline.tools.system.signals import stop_signals

_FLUSH_SECONDS = 2  # for the last messages, since the editor may have stopped reading
_BUFFER_BYTES = 1 << 22  # A longer message is read in several parts.


def serve(options: Callable[[], Options]) -> None:
    """`options` is called late, since it imports the installed tools, which may print."""
    modes = (os.fstat(descriptor).st_mode for descriptor in (0, 1))
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise UsageError(
            "`wakeline acp` needs pipes as its input and output; name it as the agent in your "
            "editor's settings, or use `wakeline code` at a terminal"
        )
    asyncio.run(_serve(options))


async def _serve(options: Callable[[], Options]) -> None:
    from acp.core import AgentSideConnection
    from acp.stdio import stdio_streams

    from wakeline.acp.agent import EditorAgent

    reader, writer = await stdio_streams(_BUFFER_BYTES)
    _keep_others_off_the_protocol()
    agent, reader = EditorAgent(options()), CheckedReader(reader)
    # The SDK's type lists every method of the protocol, and it refuses those that an agent lacks.
    connection = AgentSideConnection(agent, writer, reader, listening=False)  # type: ignore[arg-type]
    listening = asyncio.create_task(connection.listen())
    output_closed = asyncio.create_task(_until_closed(writer))
    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, listening.cancel)
    try:
        await asyncio.wait([listening, output_closed], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await agent.aclose()  # first, since closing the connection would cancel the open turns
        await connection.close()
        writer.close()
        await asyncio.wait([output_closed], timeout=_FLUSH_SECONDS)


async def _until_closed(writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        await writer.wait_closed()


def _keep_others_off_the_protocol() -> None:
    """The SDK has its own copies of both pipes. What a tool prints now goes to standard error."""
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
