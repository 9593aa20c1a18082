"""The process of a stdio server. It starts before the SDK is imported, and ends with its host."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from wakeline.tools.mcp.errors import ServerError
from wakeline.tools.system import processes
from wakeline.tools.system.watchdog import Watchdog

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_GRACE = 0.5  # seconds in which it may exit by itself, once its input is closed
_KEPT_BYTES = 4000  # of its standard error
_OBJECT_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(\{.*)\n", re.MULTILINE)


class ServerProcess:
    def __init__(self, on_noise: Callable[[], None]) -> None:
        self.on_noise = on_noise  # It is called for output that is not a message.
        self._output = asyncio.StreamReader()
        self._errors = b""

    @asynccontextmanager
    async def running(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]
    ) -> AsyncIterator[None]:
        loop, mark = asyncio.get_running_loop(), f"mcp-{os.urandom(8).hex()}"
        async with AsyncExitStack() as stack, AsyncExitStack() as theirs:
            # The pipes are ours, since asyncio would wait for every child that holds one open.
            (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (
                os.pipe() for _ in range(3)
            )
            for fd in (stdin, stdout, stderr):
                theirs.callback(os.close, fd)
            stack.callback(os.close, from_stderr)
            stack.callback(processes.OutputReader(from_stderr, self._keep).drain, 1)
            protocol = asyncio.StreamReaderProtocol(self._output)
            reader, _ = await loop.connect_read_pipe(lambda: protocol, os.fdopen(from_stdout, "rb"))
            stack.callback(reader.close)
            self._input, _ = await loop.connect_write_pipe(
                asyncio.Protocol, os.fdopen(to_stdin, "wb")
            )
            stack.callback(self._input.close)
            stack.callback((watchdog := Watchdog()).close)
            watchdog.watch(mark)
            try:
                self._process = await asyncio.create_subprocess_exec(
                    *argv,
                    cwd=cwd,
                    env={**env, processes.MARK: mark},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise ServerError(f"cannot be started: {cause}: {argv[0]}") from None
            stack.push_async_callback(self._stop, mark)
            watchdog.watch(mark, self._process.pid)
            await theirs.aclose()
            # What it leaves behind would keep its output open, and so hide its end.
            sweeper = asyncio.create_task(self._sweep(mark))
            stack.callback(sweeper.cancel)
            yield

    def send(self, message: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(message + b"\n")

    async def messages(self) -> AsyncIterator[bytes]:
        """Yield the lines of its output that may be messages, until that output ends."""
        pending = bytearray()
        while chunk := await self._output.read(1 << 16):
            pending += chunk
            if len(pending) > MAX_MESSAGE_BYTES:
                raise ServerError(f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB")
            if b"\n" in chunk:
                whole = bytes(pending[: pending.rindex(b"\n") + 1])
                del pending[: len(whole)]
                for line in _OBJECT_LINE.findall(whole):
                    yield line
                if _OBJECT_LINE.sub(b"", whole).strip():
                    self.on_noise()
                    await asyncio.sleep(0.005)  # A flood must leave time for the session.

    async def ending(self) -> str:
        """Say how it ended, once its output has."""
        await self._wait()
        match code := self._process.returncode:
            case None:
                return "closed its output"
            case _ if code < 0:
                return f"was ended by signal {-code}"
        return f"exited with code {code}"

    @property
    def last_errors(self) -> str:
        return self._errors.decode(errors="replace")

    def _keep(self, data: bytes) -> None:
        self._errors = (self._errors + data)[-_KEPT_BYTES:]

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _GRACE)

    async def _sweep(self, mark: str) -> None:
        await self._process.wait()
        await processes.stop(mark, self._process.pid)

    async def _stop(self, mark: str) -> None:
        self._input.close()
        try:
            await self._wait()
        finally:
            await processes.stop(mark, self._process.pid)
        await self._wait()
