"""Ends the processes of a host that has died, even of SIGKILL."""

import subprocess
import sys
from contextlib import suppress

from wakeline.tools.system import processes

# It reads the running commands, a line at each change. When the host dies, its input ends.
_SCRIPT = 'while read -r line; do live=$line; done; [ -z "$live" ] || exec "$@" $live'


class Watchdog:
    """Its own process starts with the first command that it watches."""

    def __init__(self) -> None:
        self._running: dict[str, int] = {}  # the process group, by mark
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, mark: str, group: int = 0) -> None:
        """Call this before the command starts, and again when its process group is known."""
        self._running[mark] = group
        self._tell()

    def forget(self, mark: str) -> None:
        if self._running.pop(mark, None) is not None:
            self._tell()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def _tell(self) -> None:
        if self._process is None:
            stopper = [sys.executable, "-P", "-m", processes.__name__]
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "watchdog", *stopper],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                bufsize=0,
            )
        assert self._process.stdin is not None
        line = " ".join(f"{group}={mark}" for mark, group in self._running.items())
        with suppress(BrokenPipeError):  # A command may have killed it.
            self._process.stdin.write(f"{line}\n".encode())
