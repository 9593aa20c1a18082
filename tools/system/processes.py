"""Runs a command so that nothing it starts is left behind.

A command gets a POSIX session of its own, and a mark in its environment. On Linux its processes
are those in that session, those with the mark, and those in a session that a marked one leads.
So they are found after `setsid` or `env -i`, and after the host was killed. Elsewhere they are
its process group.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import awake

MARK = "WAKELINE_CALL"
GRACE = 2.0  # seconds between the request to end and SIGKILL


class Exit(NamedTuple):
    code: int  # 128 + N after signal N, as in a shell
    timed_out: bool  # independent of the code: a trapped signal can still exit 0


class OutputReader:
    """Passes the bytes of a pipe or a terminal to `on_output` as they arrive."""

    def __init__(self, fd: int, on_output: Callable[[bytes], None]) -> None:
        self._fd, self._on_output = fd, on_output
        os.set_blocking(fd, False)
        asyncio.get_running_loop().add_reader(fd, self._read)

    def drain(self, max_reads: int) -> None:
        """Read what is left, and stop. The limit is for a writer that could not be killed."""
        for _ in range(max_reads):
            if not self._read():
                break
        asyncio.get_running_loop().remove_reader(self._fd)

    def _read(self) -> bool:
        try:
            data = os.read(self._fd, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:  # A terminal reports EIO when its other end is closed.
            data = b""
        if data:
            self._on_output(data)
        else:
            asyncio.get_running_loop().remove_reader(self._fd)
        return bool(data)


@contextmanager
def standard_streams(
    input: bytes | None,
    on_output: Callable[[bytes], None],
    on_error: Callable[[bytes], None] | None,
) -> Iterator[tuple[int, int, int]]:
    """Yield a command's stdin, stdout and stderr. Without `on_error`, the last two are one pipe.

    The pipes are ours, not asyncio's, which would wait for every child that holds one open. The
    input is a file, so a command that does not read it blocks nobody.
    """
    with ExitStack() as stack:

        def pipe_to(sink: Callable[[bytes], None]) -> int:
            read_end, write_end = os.pipe()
            stack.callback(os.close, read_end)
            stack.callback(os.close, write_end)
            stack.callback(OutputReader(read_end, sink).drain, 16)  # A pipe holds at most 1 MiB.
            return write_end

        if input is None:
            stdin = stack.enter_context(open(os.devnull, "rb")).fileno()
        else:
            from tempfile import TemporaryFile

            file = stack.enter_context(TemporaryFile())
            file.write(input)
            file.seek(0)
            stdin = file.fileno()
        stdout = pipe_to(on_output)
        yield stdin, stdout, pipe_to(on_error) if on_error else stdout


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    mark: str,
    timeout: float,
    on_output: Callable[[bytes], None],
    on_start: Callable[[int], None],
    input: bytes | None = None,
    on_error: Callable[[bytes], None] | None = None,
) -> Exit:
    """Run to the end, or the deadline, or cancellation.

    `on_start` gets the command's process group.
    """
    process, timed_out = None, False
    with standard_streams(input, on_output, on_error) as (stdin, stdout, stderr):
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=cwd,
                env={**env, MARK: mark},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            on_start(process.pid)
            async with awake.timeout(timeout):
                await process.wait()
        except TimeoutError:
            timed_out = True
        finally:
            await stop(mark, process.pid if process else None)
    assert process is not None
    code = await process.wait()
    return Exit(code if code >= 0 else 128 - code, timed_out)


async def clean_up(
    mark: str, group: int | None, wrapped: bool, exited: bool, ask: int = signal.SIGTERM
) -> None:
    """Leave nothing of a command running, whether or not its first process has `exited`.

    A `wrapped` command's first process is a sandbox. That is spared the request to end, since its
    end would kill the command with no grace.
    """
    if not wrapped or not exited:
        await stop(mark, group, ask=ask, ask_group=not wrapped)
    elif group and any(map(_has_children, _init_of(group))):
        # The sandbox's init is dying, and the kernel takes all the others with it.
        await _wait_until_gone(signal.SIGKILL, None, group)


async def stop(
    mark: str, group: int | None = None, *, ask: int = signal.SIGTERM, ask_group: bool = True
) -> None:
    """Ask a command's processes to end, then kill them, and wait until they are gone."""
    asked = group if ask_group else None
    if not _signal(ask, mark, asked) and ask_group:
        return
    try:
        await _wait_until_gone(0, mark, asked)
    finally:  # a second cancellation cuts the grace short
        await _wait_until_gone(signal.SIGKILL, mark, group)


async def _wait_until_gone(number: int, mark: str | None, group: int | None) -> None:
    pause = 0.001
    with suppress(TimeoutError):
        async with awake.timeout(GRACE):
            while _signal(number, mark, group):
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.02)


def _signal(number: int, mark: str | None, group: int | None) -> bool:
    """Signal each live process of a command once. Returns whether there was one."""
    if not os.path.isdir("/proc/self"):
        with suppress(ProcessLookupError, PermissionError):
            if group is not None:
                os.killpg(group, number)
                return True
        return False
    found = False
    for pid in _members(mark, group):
        with suppress(OSError):
            # Where nothing reaps orphans, as in many containers, the dead stay listed.
            if _proc(pid, "stat").rpartition(b") ")[2][:1] != b"Z":
                os.kill(pid, number)
                found = True
    return found


def _members(mark: str | None, session: int | None) -> list[int]:
    sessions, marked, entry = {}, set(), f"{MARK}={mark}\0".encode()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            sessions[pid] = os.getsid(pid)
            if mark and sessions[pid] and entry in _proc(pid, "environ"):  # 0: a kernel thread
                marked.add(pid)
    ours = {session, *marked}
    return [pid for pid, its in sessions.items() if pid in marked or its in ours]


def _init_of(sandbox: int) -> list[int]:
    """Find a sandbox's init process.

    It is forked first, so its pid is usually among the next few.
    """
    for pid in range(sandbox + 1, sandbox + 9):
        with suppress(OSError):
            if os.getsid(pid) == sandbox:
                return [pid]
    return _members(None, sandbox)


def _has_children(pid: int) -> bool:
    try:
        return bool(_proc(pid, f"task/{pid}/children"))
    except OSError:  # it is gone, or this kernel does not tell
        return os.path.exists(f"/proc/{pid}")


def _proc(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


async def _stop_all(commands: Sequence[str]) -> None:
    pairs = (command.partition("=") for command in commands)
    await asyncio.gather(*(stop(mark, int(group) or None) for group, _, mark in pairs))


if __name__ == "__main__":  # A watchdog runs this with `GROUP=MARK...` when its host has died.
    asyncio.run(_stop_all(sys.argv[1:]))
