"""Runs a program in a pseudo-terminal, with a file as its input. Nothing is ever typed for it."""

import asyncio
import fcntl
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wakeline.tools.system import processes

_TIOCGPTN = 0x80045430  # Linux: the number of a pseudo-terminal


class CannotStart(Exception):
    pass


def trouble() -> str | None:
    """Return the reason why no pseudo-terminal can be opened, or None if one can."""
    try:
        for end in os.openpty():
            os.close(end)
    except OSError as error:
        return f"no pseudo-terminal can be opened ({error.strerror})"
    return None


class Terminal:
    """A program in a pseudo-terminal.

    It starts at once, so the caller must call `close`. With `wrapped`, argv starts with a sandbox.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: Path,
        mark: str,
        wrapped: bool,
        on_output: Callable[[bytes], None],
    ) -> None:
        import pexpect

        def in_the_child() -> None:
            os.dup2(os.open(stdin, os.O_RDONLY), 0)
            for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)

        # This runs on the loop's thread, since a sandbox dies with the thread that started it.
        try:
            self._child = pexpect.spawn(
                argv[0],
                list(argv[1:]),
                cwd=str(cwd),
                env=env if wrapped else {**env, processes.MARK: mark},
                echo=False,
                dimensions=(50, 200),
                preexec_fn=in_the_child,
            )
        except (pexpect.ExceptionPexpect, OSError, ValueError) as error:
            raise CannotStart(trouble() or str(error)) from None
        self._mark, self._wrapped = mark, wrapped
        self._fd = self._child.child_fd
        self.exit_code: int | None = None
        os.set_inheritable(self._fd, False)
        self._output = processes.OutputReader(self._fd, on_output)

    @property
    def name(self) -> str:
        with suppress(OSError):
            number = fcntl.ioctl(self._fd, _TIOCGPTN, bytes(4))
            return f"pts/{int.from_bytes(number, sys.byteorder)}"
        return "pty"

    @property
    def is_alive(self) -> bool:
        return self._child.isalive()

    async def wait(self) -> None:
        """Wait for the program to exit. A descendant may hold its output open for longer."""
        while self.is_alive:
            await asyncio.sleep(0.02)

    async def close(self) -> None:
        """Stop everything that the program started: send SIGINT, wait, and then send SIGKILL."""
        child = self._child
        try:
            exited = not self.is_alive
            ask = signal.SIGTERM if exited else signal.SIGINT
            await processes.clean_up(self._mark, child.pid, self._wrapped, exited, ask)
        finally:
            self._output.drain(256)
            # It is gone, and the default delay would block the loop.
            child.ptyproc.delayafterclose = 0  # type: ignore[attr-defined]
            child.close(force=True)
            self.exit_code = 128 + child.signalstatus if child.signalstatus else child.exitstatus
