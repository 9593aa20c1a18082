"""A scratch home and workspace in which to run sessions, in process or through the real command."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, Unpack
from unittest.mock import patch

from wakeline import python_api
from wakeline.events.errors import WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.store import Store
from wakeline.events.vocabulary import Origin
from wakeline.python_api import Choices
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.runtime.config import providers
from wakeline.runtime.host import control
from wakeline.runtime.models.script import Script
from wakeline.runtime.session import lookup
from wakeline.testing.dialects.base import Checks
from wakeline.testing.log import SessionLog
from wakeline.testing.mock import MockServer

S = TypeVar("S", bound=MockServer)

MODEL = "openai/mock"
DUMMY_KEY = "dummy-key-0123"
_PATIENCE = 120  # seconds for a command


def call(name: str, /, **arguments: Any) -> dict[str, Any]:
    """A tool call, for a script."""
    return {"name": name, "arguments": arguments}


def script_of(script: Any) -> Script:
    return Script.load(Path(script)) if isinstance(script, os.PathLike) else Script.of(script)


@dataclass(frozen=True)
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class _Given(NamedTuple):
    """What a session last ran with in this process. Its log has neither."""

    server: MockServer
    choices: Choices


class Harness:
    """Nothing of the caller's environment gets in but PATH. Leaving it ends what it started."""

    log_class = SessionLog

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.root / "home" / ".wakeline"
        self.workspace = self.root / "work"
        self.home.mkdir(parents=True)
        self.workspace.mkdir()
        self.env = {
            "HOME": str(self.home.parent),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "LANG": "C.UTF-8",
            # Or a temp folder inside a repository would make that repository the workspace.
            "GIT_CEILING_DIRECTORIES": str(self.root),
        }
        self.command = [sys.executable, "-P", "-m", "wakeline"]
        self._stack = ExitStack()
        self._checked: list[MockServer] = []
        self._given: dict[str, _Given] = {}  # by the session's id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def write(self, name: str, content: str | bytes = "") -> Path:
        """A file in the workspace."""
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def git(self, *arguments: object) -> str:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.workspace, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return os.fsdecode(done.stdout).strip()

    def configure(self, **settings: Any) -> None:
        """Replace the scratch user's config.yaml."""
        (self.home / "config.yaml").write_text(json.dumps(settings, default=str))

    def mock(
        self,
        script: Any,
        *,
        strict: bool = True,
        check_signatures: bool = False,
        context_window: int | None = None,
        alternate_roles: bool = False,
    ) -> MockServer:
        """Serve a script, as every built-in provider. If `strict`, the test must keep to it.

        The other options make the mock refuse what real services refuse.
        """
        checks = Checks(check_signatures, context_window, alternate_roles)
        server = self._serve(MockServer(script_of(script), checks=checks))
        if strict:
            self._checked.append(server)
        return server

    def run(
        self, prompt: str, script: Any, *, session: str | None = None, **choices: Unpack[Choices]
    ) -> SessionLog:
        """Run a session in this process, or continue with `session`. See `wakeline.run`."""
        __tracebackhide__ = True
        server = self.mock(script)
        choices.setdefault("model", MODEL)
        with self._isolated():
            if session is None:
                summary = asyncio.run(python_api.run(prompt, cwd=self.workspace, **choices))
            else:
                summary = asyncio.run(python_api.resume(session, prompt, **choices))
        self._given[summary.id] = _Given(server, choices)
        _assert_answered(server)
        return self.log(summary.path)

    def approve(
        self,
        session: SessionLog | str = "last",
        *,
        question: str | None = None,
        note: str | None = None,
        always: bool = False,
    ) -> SessionLog:
        """Approve a session's open question and resume it, with the same script and choices.

        `question` is an id, which is needed only if several are open.
        """
        __tracebackhide__ = True
        return self._answer(session, question, Answer(True, person("test"), note, always))

    def deny(
        self,
        session: SessionLog | str = "last",
        *,
        question: str | None = None,
        note: str | None = None,
    ) -> SessionLog:
        """Like `approve`, but the call does not run. The model gets the `note`."""
        __tracebackhide__ = True
        return self._answer(session, question, Answer(False, person("test"), note))

    def spawn(self, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
        """Start the real command. It is killed when the test ends."""
        given: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        given |= {"cwd": self.workspace, "env": self.env} | options
        process = subprocess.Popen([*self.command, *map(str, arguments)], **given)
        self._stack.enter_context(process)
        self._stack.callback(_stop, process)
        return process

    def cli(
        self, *arguments: object, expect: int | None = 0, input: bytes = b"", **options: Any
    ) -> Ran:
        """Run the real command to its end, and check its exit code."""
        __tracebackhide__ = True
        process = self.spawn(*arguments, **options)
        out, err = (data.decode(errors="replace") for data in process.communicate(input, _PATIENCE))
        if expect not in (None, process.returncode):
            raise AssertionError(f"exit code {process.returncode}, not {expect}:\n{out}\n{err}")
        return Ran(process.returncode, out, err)

    def log(self, session: str = "last", *, timeout: float = 0) -> SessionLog:
        """With a `timeout`, it waits for a spawned command to make the log."""
        deadline, store = time.monotonic() + timeout, Store(self.home / "sessions")
        while True:
            try:
                log = self.log_class(
                    lookup.find(store, session, self.workspace.resolve(), self.home)
                )
            except WakelineError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.02)
            else:
                log._isolate = self._isolated
                log._tools = self._tools_of(log)
                return log

    def logs(self) -> list[SessionLog]:
        """The oldest first."""
        found = [self.log(str(path)) for path in Store(self.home / "sessions").logs()]
        return sorted(found, key=lambda log: log.summary.created_at)

    def assert_scripts_played(self) -> None:
        """The plugin calls this after each test."""
        __tracebackhide__ = True
        if faults := [fault for server in self._checked for fault in server.faults()]:
            raise AssertionError("\n".join(f"the mock model {fault}" for fault in faults))

    def _answer(
        self, session: SessionLog | str, question: str | None, answer: Answer
    ) -> SessionLog:
        __tracebackhide__ = True
        log = self.log(str(session.path) if isinstance(session, SessionLog) else session)
        waiting = log.summary.questions
        found = [one for one in waiting if question in (None, one.id)]
        if len(found) != 1:
            expected = f"the open question {question}" if question else "one open question"
            listed = ", ".join(f"{one.id} ({one.tool})" for one in waiting)
            actual = f"{listed}; choose one with `question`" if waiting else "there is none"
            log._fail(expected, f"the session is {log.status}: {actual}", None)
        control.answer(Store.around(log.path), found[0].id, answer, whole=True)
        root = self.log(found[0].root)
        if not is_locked(root.path.parent):  # A host that is waiting continues by itself.
            self._resume(root)
        return self.log(str(log.path))

    def _resume(self, log: SessionLog) -> None:
        """A session of the real command gets the latest mock, and the settings in its log."""
        __tracebackhide__ = True
        given = self._given.get(log.id)
        choices: Choices = given.choices.copy() if given else {}
        choices.pop("plan", None)  # The log has the mode, which an approved plan has ended.
        with self._isolated():
            os.environ.update(_settings_for(given.server) if given else {})
            asyncio.run(python_api.resume(log.path, **choices))
        if given:
            _assert_answered(given.server)

    def _tools_of(self, log: SessionLog) -> Sequence[Callable[..., Any]]:
        """A child has the tools of the session that it descends from."""
        origins = (event.data for event in log._events if isinstance(event.data, Origin))
        given = self._given.get(log.id) or self._given.get(next((o.root for o in origins), ""))
        return given.choices.get("tools", ()) if given else ()

    def _serve(self, server: S) -> S:
        self._stack.enter_context(server)
        self.env.update(_settings_for(server))
        return server

    def _isolated(self) -> AbstractContextManager[object]:
        isolated: AbstractContextManager[object] = patch.dict(os.environ, self.env, clear=True)
        return isolated


def _settings_for(server: MockServer) -> dict[str, str]:
    """The variables that make every built-in provider use the server."""
    values = {"BASE_URL": f"{server.url}/v1", "API_KEY": DUMMY_KEY}
    names = providers.built_in()
    return {f"{name.upper()}_{key}": value for name in names for key, value in values.items()}


def _assert_answered(server: MockServer) -> None:
    """Fail at once, since all that the test continues to assert would mislead."""
    __tracebackhide__ = True
    if server.rejections:
        raise AssertionError("the script " + "\n".join(server.faults()))


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Gently first, so that a host can stop its own commands."""
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
