"""Starts a command as a fork of a process that has already imported wakeline.

It is a real process, with its own pipes, signals and exit code. It skips only the imports, which
take most of the time of a short command.
"""

import atexit
import inspect
import json
import os
import socket
import subprocess
import sys
import threading
import time
from functools import cache
from pathlib import Path
from subprocess import PIPE

from wakeline import testing

COMMAND = str(Path(sys.executable).with_name("wakeline"))
_USUAL_COMMANDS = ([COMMAND], [sys.executable, "-P", "-m", "wakeline"])
# The interpreter and the C library read these variables once, when a process starts.
_READ_AT_START = ("PYTHON", "LC_", "TZ")
_ASKING = threading.Lock()


class ForkingHarness(testing.Harness):
    def needs_new_interpreter(self):
        return (
            self.command not in _USUAL_COMMANDS
            or self.env.get("LANG") != "C.UTF-8"
            or any(name.startswith(_READ_AT_START) for name in self.env)
        )

    def spawn(self, *arguments, launch=False, program=COMMAND, **options):
        """With `launch`, or with options that a fork cannot follow, it runs the real command.

        A fork can run a Python script in place of the command: give its path as `program`.
        """
        is_plain = options.keys() <= {"cwd"} or options == {"stderr": None}
        if launch or not is_plain or self.needs_new_interpreter():
            return super().spawn(*arguments, **options)
        given = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "cwd": self.workspace} | options
        process = Forked([*map(str, (program, *arguments))], env=self.env, **given)
        self._stack.enter_context(process)
        self._stack.callback(process.stop)
        return process


class Forked(subprocess.Popen):
    """The fork server is its parent, so only the server can learn its exit code."""

    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        ends = [given[name] for name in ("p2cread", "c2pwrite", "errwrite")]
        streams = [number if end == -1 else end for number, end in enumerate(ends)]
        self.pid = _ask({"argv": self.args, "cwd": str(given["cwd"]), "env": given["env"]}, streams)
        for end in set(ends) - {-1}:
            os.close(end)

    def poll(self):
        with self._waitpid_lock:
            if self.returncode is None:
                self.returncode = _ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.005)
        return self.returncode

    def stop(self):
        """It asks first, so that a host can stop its own commands."""
        self.terminate()
        try:
            self.wait(5)
        except subprocess.TimeoutExpired:
            self.kill()


def _ask(request, streams=()):
    with _ASKING:
        connection, answers = _server()
        data = json.dumps(request).encode() + b"\n"
        sent = socket.send_fds(connection, [data], streams) if streams else 0
        connection.sendall(data[sent:])
        answer = answers.readline()
        assert answer, "the fork server has ended"
        return json.loads(answer)


@cache
def _server():
    ours, theirs = socket.socketpair()
    script = Path(__file__).with_name("fork_server.py")
    with theirs:
        # Its streams are pipes, because each child inherits what Python has noted about them.
        server = subprocess.Popen(
            [sys.executable, "-P", script, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env={"LANG": "C.UTF-8"},
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
        )
    answers = ours.makefile("rb")
    for clean_up in (server.communicate, ours.close, answers.close):  # The last one runs first.
        atexit.register(clean_up)
    return ours, answers
