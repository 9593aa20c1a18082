"""The testing kit, with the shorthands that this project's own tests share."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

import wakeline
from wakeline import testing
from wakeline.testing import call

__all__ = ["COMMAND", "Harness", "Log", "call", "rule", "until"]

COMMAND = str(Path(sys.executable).with_name("wakeline"))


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


class Harness(testing.Harness):
    log_class = Log

    def __init__(self, root):
        super().__init__(root)
        self.command, self.stack, self.serve = [COMMAND], self._stack, self._serve
        self.env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}:/usr/local/bin"
        self.write_config = lambda settings: testing.Harness.configure(self, **settings)
        self.configure()

    def configure(self, **settings):
        """Unless a test says otherwise, commands just run, so that it needs no bubblewrap."""
        policies = {"bash": "auto"} | settings.pop("gate_policies", {})
        self.write_config({"sandbox": "danger-full-access", "gate_policies": policies} | settings)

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

    def cli(self, *arguments, **options):
        ran = super().cli(*arguments, **options)
        assert "Traceback" not in ran.stderr
        return ran

    def play(self, script, *flags, prompt="Go.", **options):
        """A session through the real command, whose log must audit clean."""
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
