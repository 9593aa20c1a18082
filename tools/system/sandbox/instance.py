"""One running bubblewrap, and the host's side of the talk with its supervisor."""

import asyncio
import marshal
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Self

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.tools.system import awake
from wakeline.tools.system.processes import GRACE, Exit, standard_streams
from wakeline.tools.system.sandbox.base import Command, SandboxEnded

PYTHON = os.path.realpath(sys.executable)
_SUPERVISOR = Path(__file__).with_name("supervisor.py")

_Reply = tuple[int, list[int]]  # a code, and descriptors


class Instance:
    def __init__(self, process: "subprocess.Popen[bytes]", channel: socket.socket) -> None:
        self.ending: str | None = None  # why it has ended
        self.resources = AsyncExitStack()  # These are closed when it ends.
        self._process, self._channel = process, channel
        self._loop = asyncio.get_running_loop()
        self._numbers = count(1)
        self._waiting: dict[int, asyncio.Future[_Reply | None]] = {0: self._loop.create_future()}
        self._is_running_one = False
        # With too many requests under way, both sides would block on a full channel.
        self._socket_requests = asyncio.Semaphore(16)
        self._mountinfo: int | None = None
        self._mounts: dict[bytes, str] = {}  # the target, by its line in mountinfo
        self._loop.add_reader(channel, self._receive)

    @classmethod
    async def start(cls, words: Sequence[str], targets: Collection[Path]) -> Self:
        """`words` start bubblewrap, and `targets` are the mounts that must stay in place."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, _SUPERVISOR.open("rb") as source:
            argv = [
                *words,
                "--as-pid-1",
                "--",
                PYTHON,
                "-IS",
                "-X",
                "utf8",
                "-",
                str(theirs.fileno()),
            ]
            process = subprocess.Popen(
                argv,
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        assert process.stderr is not None
        instance = cls(process, ours)
        try:
            if not (reply := await instance._waiting[0]):
                cause = " ".join(process.stderr.read().decode(errors="replace").split())
                raise WakelineError(f"The sandbox did not start: {cause}")
        except BaseException:
            await instance.end("did not start")
            raise
        finally:
            process.stderr.close()
        instance._mountinfo = reply[1][0]
        real = set(map(os.path.realpath, targets))
        instance._mounts = {line: at for line in instance._lines() if (at := _target(line)) in real}
        return instance

    def lost_mount(self) -> str | None:
        """The kernel drops a mount when its target is deleted or replaced from outside."""
        lines = set(self._lines())
        return next((target for line, target in self._mounts.items() if line not in lines), None)

    async def run(self, command: Command, env: Mapping[str, str]) -> Exit:
        is_job = command.is_job or self._is_running_one
        self._is_running_one |= not is_job
        stack, timed_out = ExitStack(), False
        try:
            streams = standard_streams(command.input, command.on_output, command.on_error)
            stdin, stdout, stderr = stack.enter_context(streams)
            request = os.memfd_create("command")
            try:
                disk.write_all(
                    request, marshal.dumps(([*command.argv], str(command.cwd), dict(env)))
                )
                # The host's /dev/null must stay outside, since a command could change its mode.
                fds = [request, stdout, stderr, *([] if command.input is None else [stdin])]
                number, ended = self._ask("job" if is_job else "run", fds=fds)
            finally:
                os.close(request)
            try:
                async with awake.timeout(command.timeout):
                    await asyncio.wait([ended])
            except TimeoutError:
                timed_out = True
            finally:
                if not ended.done():
                    await self._stop(number, ended)
        finally:
            self._is_running_one &= is_job
            stack.close()
        if (reply := ended.result()) is None:
            raise SandboxEnded(self.ending)
        return Exit(reply[0], timed_out)

    async def socket(self, family: socket.AddressFamily) -> socket.socket:
        async with self._socket_requests:
            reply = await asyncio.shield(self._ask("socket", family.value)[1])
        if not (reply and reply[1]):
            raise OSError("the sandbox has no such network")
        made = socket.socket(fileno=reply[1][0])
        made.setblocking(False)
        return made

    async def end(self, why: str) -> None:
        """Kill all that runs in it, and wait until that is gone."""
        self.ending = self.ending or why
        if self._channel.fileno() >= 0:
            self._loop.remove_reader(self._channel)
            self._channel.close()  # The supervisor exits, and bubblewrap after all the others.
        try:
            async with awake.timeout(0.2):
                while self._process.poll() is None:
                    await asyncio.sleep(0.001)
        except TimeoutError:
            pass
        finally:
            if self._process.poll() is None:  # Its child may be waiting for it, so that goes too.
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            if self._mountinfo is not None:
                os.close(self._mountinfo)
                self._mountinfo = None
            self._fail_all()
            await self.resources.aclose()

    async def _stop(self, number: int, ended: "asyncio.Future[_Reply | None]") -> None:
        """A second cancellation cuts the grace short, and so ends the whole sandbox."""
        try:
            self._send(f"stop {number}")
            with suppress(TimeoutError):
                async with awake.timeout(2 * GRACE + 1):
                    await asyncio.wait([ended])
        finally:
            if not ended.done():
                await self.end("was ended, because a command did not stop")

    def _ask(
        self, verb: str, argument: int = 0, fds: Sequence[int] = ()
    ) -> tuple[int, "asyncio.Future[_Reply | None]"]:
        number = next(self._numbers)
        self._waiting[number] = reply = self._loop.create_future()
        self._send(f"{verb} {number} {argument}", fds)
        return number, reply

    def _send(self, text: str, fds: Sequence[int] = ()) -> None:
        try:
            socket.send_fds(self._channel, [text.encode()], fds)
        except OSError:
            self._fail_all()

    def _receive(self) -> None:
        try:
            text, fds, _, _ = socket.recv_fds(self._channel, 100, 1)
            for fd in fds:
                os.set_inheritable(fd, False)
            number, code = map(int, text.split())
            if not (reply := self._waiting.pop(number)).done():
                reply.set_result((code, fds))
        except (OSError, ValueError, KeyError):
            self._loop.remove_reader(self._channel)
            self._fail_all()

    def _fail_all(self) -> None:
        self.ending = self.ending or "died"
        while self._waiting:
            if not (reply := self._waiting.popitem()[1]).done():
                reply.set_result(None)

    def _lines(self) -> list[bytes]:
        if self._mountinfo is None:
            return []
        os.lseek(self._mountinfo, 0, os.SEEK_SET)
        text = b"".join(iter(lambda: os.read(self._mountinfo or 0, 1 << 16), b""))
        # The fields after the mount point can change without harm.
        return [b" ".join(line.split(b" ", 5)[:5]) for line in text.splitlines()]


def _target(line: bytes) -> str:
    escaped = line.split(b" ")[4]
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), escaped))
