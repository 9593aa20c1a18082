"""Runs commands without a sandbox."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wakeline.tools.system import processes
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.sandbox.base import Access, Command

# It reads the running commands, a line at each change. When the host dies, its input ends.
_WATCHDOG = 'while read -r line; do live=$line; done; [ -z "$live" ] || exec "$@" $live'


class NoSandbox:
    def __init__(self) -> None:
        self._running: dict[str, int] = {}  # the process group, by mark
        self._watchdog: subprocess.Popen[bytes] | None = None

    async def run(self, command: Command) -> Exit:
        def on_start(group: int) -> None:
            self._running[command.mark] = group
            self._tell_watchdog()

        try:
            return await processes.run(
                command.argv,
                cwd=command.cwd,
                env=command.env,
                mark=command.mark,
                timeout=command.timeout,
                on_output=command.on_output,
                on_start=on_start,
                input=command.input,
                on_error=command.on_error,
            )
        finally:
            if self._running.pop(command.mark, None):
                self._tell_watchdog()

    @contextmanager
    def wrap(self, command: Command) -> Iterator[tuple[list[str], dict[str, str]]]:
        yield [], dict(command.env)

    async def check(self) -> None:
        """Nothing is guarded."""

    async def socket(self, family: socket.AddressFamily) -> None:
        return None

    def hints(self, output: str, access: Access) -> list[str]:
        return []

    async def aclose(self) -> None:
        if watchdog := self._watchdog:
            self._watchdog = None
            watchdog.kill()
            watchdog.communicate()

    def _tell_watchdog(self) -> None:
        if self._watchdog is None:
            stopper = [sys.executable, "-P", "-m", processes.__name__]
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "watchdog", *stopper],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                bufsize=0,
            )
        assert self._watchdog.stdin is not None
        line = " ".join(f"{group}={mark}" for mark, group in self._running.items())
        with suppress(BrokenPipeError):  # A command may have killed it.
            self._watchdog.stdin.write(f"{line}\n".encode())
