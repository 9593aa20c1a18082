"""Workers take turns in a workspace, across sessions and processes."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path

from wakeline.events import disk
from wakeline.events.lock import try_lock
from wakeline.tools.contract import ToolError
from wakeline.tools.system import awake
from wakeline.tools.workers.tool import Role


@asynccontextmanager
async def workspace_lock(
    home: Path, workspace: Path, role: Role, patience: float, on_wait: Callable[[], None]
) -> AsyncIterator[None]:
    """Lock the workspace for a worker.

    An implementer locks it exclusively, since other workers would test half a change and be
    credited with it.
    """
    disk.make_private_dirs(home / "locks")
    name = sha256(os.fsencode(workspace)).hexdigest()[:32]
    fd = os.open(home / "locks" / name, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        kind = fcntl.LOCK_EX if role == "implement" else fcntl.LOCK_SH
        if not try_lock(fd, kind):
            on_wait()
            try:
                async with awake.timeout(patience):
                    while not try_lock(fd, kind):
                        await asyncio.sleep(0.05)
            except TimeoutError:
                message = "Not started: another session's worker has the workspace."
                raise ToolError(message) from None
        yield
    finally:
        os.close(fd)
