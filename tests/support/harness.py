"""The testing kit, with the shorthands that this project's own tests share."""

import asyncio
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest

import wakeline
from support import in_process
from support.forking import COMMAND, ForkingHarness
from wakeline import testing
from wakeline.testing import call

__all__ = ["COMMAND", "Harness", "Log", "call", "rule", "until"]

PATH = f"{Path(sys.executable).parent}:{os.defpath}:/usr/local/bin"
SANDBOX = "workspace-write" if shutil.which("bwrap", path=PATH) else "danger-full-access"
needs_sandbox = pytest.mark.skipif(SANDBOX != "workspace-write", reason="it needs bubblewrap")


def rule(when, *replies, **more):
    return {"when": when, "replies": list(replies)} | more


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


class Log(testing.SessionLog):
    def data(self, type):
        return [event["data"] for event in self.events(type)]

    @property
    def results(self):
        """In the order in which they were logged."""
        return sorted((c for c in self.calls() if c.text is not None), key=lambda c: c.seq)

    @property
    def ends(self):
        return [data["reason"]["kind"] for data in self.data("turn/end")]


class Harness(ForkingHarness):
    log_class = Log

    def __init__(self, root, **defaults):
        """`defaults` are settings that every call of `configure` starts from."""
        super().__init__(root)
        self._defaults = {"sandbox": SANDBOX} | defaults
        self.command, self.stack, self.serve = [COMMAND], self._stack, self._serve
        self.env["PATH"] = PATH
        self.write_config = lambda settings: testing.Harness.configure(self, **settings)
        self.configure()

    def configure(self, **settings):
        """Unless a test says otherwise, commands run unasked, in the sandbox if there is one."""
        policies = {"bash": "auto"} | settings.pop("gate_policies", {})
        self.write_config(self._defaults | {"gate_policies": policies} | settings)

    def mock(self, script, **options):
        """As strict as the real services, unless a test says otherwise."""
        checks = {"check_signatures": True, "context_window": 128_000, "alternate_roles": True}
        return super().mock(script, **checks | options)

    def role(self, name, **fields):
        (self.home / "roles").mkdir(exist_ok=True)
        (self.home / "roles" / f"{name}.yaml").write_text(json.dumps({"role": name} | fields))

    def script(self, script):
        """The name of a scripted model. Many tests stop a session before its script's end."""
        path = self.root / "script.yaml"
        path.write_text(json.dumps(script, ensure_ascii=False))
        return f"script/{path}"

    def cli(self, *arguments, expect=0, input=b"", **options):
        """Run a command in this process, unless it needs a process of its own.

        It does if a signal is to kill it, if the caller is not the main thread (which alone can
        handle signals), or if there are options for `spawn`, such as `launch=True`.
        """
        __tracebackhide__ = True
        if (
            options.keys() - {"cwd"}
            or self.needs_new_interpreter()
            or (expect is not None and expect < 0)
            or threading.current_thread() is not threading.main_thread()
        ):
            ran = super().cli(*arguments, expect=None, input=input, **options)
        else:
            ran = in_process.run(arguments, options.get("cwd", self.workspace), self.env, input)
        if expect not in (None, ran.code):
            raise AssertionError(f"exit code {ran.code}, not {expect}:\n{ran.stdout}\n{ran.stderr}")
        assert "Traceback" not in ran.stderr, ran.stderr
        return ran

    def play(self, script, *flags, prompt="Go.", **options):
        """A session through the command line, whose log must audit clean."""
        self.cli("run", prompt, "-m", self.script(script), *flags, **options)
        log = self.log()
        log.assert_clean_audit()
        return log

    def drive(self, prompt, session=None, **choices):
        """A turn in this process, against the server that the test has set up. It audits clean."""
        with self._isolated():
            if session is None:
                work = wakeline.run(prompt, cwd=self.workspace, **choices)
            else:
                work = wakeline.resume(session, prompt, **choices)
            log = self.log(asyncio.run(work).path)
        log.assert_clean_audit()
        return log
