"""The first process of a sandbox. It starts the host's commands, and cleans up after each.

It runs inside the sandbox, on its own, so it uses only the standard library. As process 1 it cannot
be killed from inside, and when it exits the kernel kills all the others.

A request is one packet, `VERB NUMBER`, with descriptors. So is a reply.

    run N, job N    (the marshalled argv, folder and environment; the streams) ->  N EXIT-CODE
    stop N
    socket N FAMILY                                                            ->  N 0 (the socket)

The streams are stdout, stderr and, if the command has any input, stdin.

Only one `run` is under way at a time, so every orphan is its own. A job has a keeper process, which
adopts the job's orphans and so keeps them apart.
"""

import marshal
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Collection

GRACE = 2.0  # seconds between SIGTERM and SIGKILL
_STOP = signal.SIGUSR1  # It tells a keeper to stop its job.
_PR_SET_CHILD_SUBREAPER = 36


class Supervisor:
    def __init__(self, host: socket.socket) -> None:
        self._host = host
        self._commands: dict[int, int] = {}  # the request's number, by pid
        self._keepers: set[int] = set()

    def serve(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._reply(0, 0, os.open("/proc/self/mountinfo", os.O_RDONLY))
        while True:
            ready = select.select([self._host.fileno(), woken], [], [])[0]
            if woken in ready:
                os.read(woken, 4096)
                self._reap()
            if self._host.fileno() in ready:
                request, fds, _, _ = socket.recv_fds(self._host, 100, 4)
                if not request:
                    return
                verb, *numbers = request.split()
                self._handle(verb, [*map(int, numbers)], fds)

    def _handle(self, verb: bytes, numbers: list[int], fds: list[int]) -> None:
        number = numbers[0]
        for fd in fds:
            os.set_inheritable(fd, False)
        if verb == b"socket":
            try:
                self._reply(number, 0, socket.socket(numbers[1]).detach())
            except OSError:
                self._reply(number, 1)
        elif verb == b"stop":
            pid = next((pid for pid, its in self._commands.items() if its == number), None)
            if pid in self._keepers:
                os.kill(pid, _STOP)
            elif pid:
                stop_descendants(self._keepers)
        elif pid := start_keeper(*fds) if verb == b"job" else spawn(*fds):
            self._commands[pid] = number
            self._keepers |= {pid} if verb == b"job" else set()
        else:
            self._reply(number, 126)
        for fd in fds:
            os.close(fd)

    def _reap(self) -> None:
        while ended := wait_for_any():
            pid, code = ended
            if (number := self._commands.pop(pid, None)) is not None:
                self._keepers.discard(pid)
                if len(self._commands) == len(self._keepers):  # No `run` is under way.
                    stop_descendants(self._keepers)
                self._reply(number, code)

    def _reply(self, number: int, code: int, *fds: int) -> None:
        socket.send_fds(self._host, [b"%d %d" % (number, code)], fds)
        for fd in fds:
            os.close(fd)


def spawn(request: int, output: int, errors: int, input: int | None = None) -> int | None:
    argv, folder, env = marshal.loads(os.pread(request, os.fstat(request).st_size, 0))
    given = ((fd, number) for number, fd in enumerate((input, output, errors)) if fd is not None)
    streams = [(os.POSIX_SPAWN_DUP2, fd, number) for fd, number in given]
    try:
        os.chdir(folder)
        return os.posix_spawn(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), *streams],
            setsid=True,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
        )
    except (OSError, ValueError) as error:
        os.write(errors, f"cannot start the command: {error}\n".encode(errors="replace"))
        return None


def start_keeper(*fds: int) -> int:
    """The keeper blocks all signals, so that a `pkill python` does not end it."""
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if pid := os.fork():
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)
        return pid
    code = 126
    try:
        code = keep(*fds)
    finally:
        os._exit(code)


def keep(*fds: int) -> int:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    main, codes = spawn(*fds), dict[int, int]()
    while main and main not in codes:
        if signal.sigwait({signal.SIGCHLD, _STOP}) == _STOP:
            stop_descendants()
        codes.update(iter(wait_for_any, None))
    stop_descendants()
    return codes[main] if main else 126


def wait_for_any() -> tuple[int, int] | None:
    """Return a child that has ended, with its exit code as a shell gives it."""
    try:
        pid, status = os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return None
    code = os.waitstatus_to_exitcode(status)
    return (pid, code if code >= 0 else 128 - code) if pid else None


def stop_descendants(spared: Collection[int] = ()) -> None:
    """Ask the processes below this one to end, and kill those that do not."""
    deadline, pause = time.monotonic() + GRACE, 0.001
    number: int = signal.SIGTERM
    while found := live_descendants(spared):
        for pid in found:
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                continue
        time.sleep(pause := min(2 * pause, 0.02))
        number = 0 if time.monotonic() < deadline else signal.SIGKILL


def live_descendants(spared: Collection[int]) -> list[int]:
    own, children, live = os.getpid(), dict[int, list[int]](), set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid == own or pid in spared:
            continue
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read().rpartition(b") ")[2].split()
            children.setdefault(int(fields[1]), []).append(pid)
        except (OSError, IndexError):
            continue
        if fields[0] != b"Z" or int(fields[17]) > 1:  # Its other threads may still run.
            live.add(pid)
    found = children.pop(own, [])
    for pid in found:  # The list grows as it is read.
        found += children.pop(pid, [])
    return [pid for pid in found if pid in live]


if __name__ == "__main__":
    os.set_inheritable(channel := int(sys.argv[1]), False)
    Supervisor(socket.socket(fileno=channel)).serve()
