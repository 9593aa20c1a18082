"""Runs commands without a sandbox."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from wakeline.tools.system import processes
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.sandbox.base import Access, Command
from wakeline.tools.system.watchdog import Watchdog


class NoSandbox:
    def __init__(self) -> None:
        self._watchdog = Watchdog()

    async def run(self, command: Command) -> Exit:
        self._watchdog.watch(command.mark)
        try:
            return await processes.run(
                command.argv,
                cwd=command.cwd,
                env=command.env,
                mark=command.mark,
                timeout=command.timeout,
                on_output=command.on_output,
                on_start=lambda group: self._watchdog.watch(command.mark, group),
                input=command.input,
                on_error=command.on_error,
            )
        finally:
            self._watchdog.forget(command.mark)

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
        self._watchdog.close()
