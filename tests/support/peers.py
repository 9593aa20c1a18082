"""Real outside programs, as `make peers` installs them."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest

from benchmarks.runtimes import aim_claude, aim_codex
from wakeline import testing
from wakeline.testing import Dsh

PEERS = Path(__file__).parents[2] / ".interop"


def missing(reason):
    if os.environ.get("WAKELINE_REQUIRE_PEERS"):
        pytest.fail(reason)
    pytest.skip(reason)


class Judge(Dsh):
    """The kit's dsh, at home in the harness's store, so that both runtimes open the same logs."""

    def __init__(self, harness):
        super().__init__(harness, dsh_command())
        self.home = harness.home

    def run(self, *arguments, **options):
        """It talks to DeepSeek, so the mock must not hold it to other services' extra rules."""
        with patch.object(self.harness, "mock", partial(testing.Harness.mock, self.harness)):
            return super().run(*arguments, **options)

    def resume_twice(self, session_id):
        """One kind of bad log opens once, and is refused after dsh has appended to it."""
        for prompt in ("First, from dsh.", "Second, from dsh."):
            ran = self.run(
                prompt, {"when": prompt, "replies": [f"Heard: {prompt}"]}, session=session_id
            )
            assert (ran.code, ran.mock.faults()) == (0, []), ran.stderr
            assert ran.log.summary.answer == f"Heard: {prompt}"
        ran.log.assert_clean_audit()
        return ran.mock


def dsh_command():
    command = PEERS / "dsh" / "bin" / "dsh"
    return command if command.exists() else missing("dsh is not installed; run `make peers`")


def coding_cli(harness, name, script):
    """Put a real CLI on the harness's PATH, at home there, with a script as its model."""
    programs = PEERS / "clis" / "node_modules" / ".bin"
    if not (programs / name).exists():
        missing(f"{name} is not installed; run `make peers`")
    mock = testing.Harness.mock(harness, script, strict=False)  # its requests are not ours to judge
    node = Path(shutil.which("node") or missing("node is not installed")).parent
    harness.env["PATH"] = f"{programs}:{harness.env['PATH']}:{node}"
    harness.env |= _AT_THE_MOCK[name](mock.url, harness.home.parent)
    return mock


def run_peer(harness, *command):
    """Run a program in the harness's workspace and environment, with no input."""
    place = {"cwd": harness.workspace, "env": harness.env}
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=90, **place)


def _opencode(url, home):
    options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    config = {"model": "mock/m", "small_model": "mock/m", "share": "disabled"}
    config |= {"enabled_providers": ["mock"], "provider": {"mock": provider}}
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_registry": url}
    return env | {f"OPENCODE_DISABLE_{name}": "1" for name in off}


_AT_THE_MOCK = {"claude": aim_claude, "codex": aim_codex, "opencode": _opencode}
