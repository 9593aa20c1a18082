"""Runs real dsh against a scripted model, for people who write dsh plugins."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wakeline.events.store import Store
from wakeline.runtime.models.script import Rule, Script
from wakeline.testing.harness import DUMMY_KEY, Harness, Ran, script_of
from wakeline.testing.log import SessionLog
from wakeline.testing.mock import MockServer

_TITLE = Rule(when="Generate the session title", replies=("A test session",), optional=True)
# These would attach the log and the list of plugins to each request.
_QUIET = [
    {"id": name, "disabled": True}
    for name in ("session-log-deepseek", "plugin-package-inventory-deepseek")
]


@dataclass(frozen=True)
class DshRan(Ran):
    logs: list[SessionLog]  # all that it wrote to, the oldest first
    mock: MockServer

    @property
    def log(self) -> SessionLog:
        """The log of the root session."""
        roots = [log for log in self.logs if log.summary.parent is None]
        assert roots, f"dsh wrote no log, and exited with {self.code}:\n{self.stderr}"
        return roots[0]


class Dsh:
    """Runs dsh's headless profile in a scratch `DSH_HOME`, on a port that the system picks."""

    def __init__(self, harness: Harness, command: str | os.PathLike[str]) -> None:
        self.harness = harness
        self.home = harness.home.parent / ".dsh"
        self._command = os.path.abspath(command)

    def run(
        self,
        prompt: str,
        script: Any,
        *,
        plugins: Sequence[str | os.PathLike[str]] = (),
        patch: Sequence[dict[str, Any]] | os.PathLike[str] = (),
        session: str | None = None,
        timeout: float = 120,
    ) -> DshRan:
        """Run one prompt.

        `plugins` are paths of modules. `patch` is a patch file, or its entries.
        """
        harness = self.harness
        mock = harness.mock([])
        # The title rule comes last, so that a test's own rule for the title wins.
        mock.script = Script([*script_of(script).rules, _TITLE])
        modules = [Path(plugin).resolve() for plugin in plugins]
        inserted = [
            {"id": f"test-{n}-{path.stem}", "name": str(path)} for n, path in enumerate(modules)
        ]
        entries = [*_QUIET, {"insert": inserted}] if inserted else _QUIET
        ours = harness.root / "dsh-patch.yml"
        entries = entries if isinstance(patch, os.PathLike) else [*entries, *patch]
        ours.write_text(json.dumps(entries))
        command = [self._command, "--profile", "headless", "--patch", str(ours)]
        command += ["--patch", os.path.abspath(patch)] if isinstance(patch, os.PathLike) else []
        command += ["--session-id", session] if session else []
        env = {"DSH_PERMISSION_MODE": "danger-full-access"} | harness.env
        env |= {
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_API_KEY": DUMMY_KEY,
            "DEEPSEEK_BASE_URL": mock.url,
        }
        before = self._sizes()
        done = subprocess.run(
            [*command, f" {prompt}" if prompt.startswith("-") else prompt],
            cwd=harness.workspace,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
        after = self._sizes()
        written = [SessionLog(path) for path in after if before.get(path) != after[path]]
        written.sort(key=lambda log: log.summary.created_at)
        return DshRan(done.returncode, done.stdout, done.stderr, written, mock)

    def _sizes(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in Store(self.home / "sessions").logs()}
