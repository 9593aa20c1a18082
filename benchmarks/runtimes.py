"""How wakeline and each peer is started against a loopback model, and how it reads a file.

A peer's own executable is run, without the Python or Node launcher that its package puts before it,
and with its telemetry and update checks off.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import WAKELINE
from benchmarks.model import Call, Dialect, Messages, Responses

Launch = tuple[list[str], dict[str, str]]  # a command line, and its environment

_PEERS = Path(__file__).parents[1] / ".interop"
_MODEL = "claude-sonnet-4-6"


class Runtime(NamedTuple):
    name: str
    launch: Callable[[str, Path], Launch]  # given the model's URL and a scratch home
    read: Callable[[Path], Call]
    dialect: Dialect = Messages()
    shell: str = "bash"  # the name of its tool for commands

    def bash(self, command: str) -> Call:
        return self.shell, {"command": command, "description": "Show it"}


def without_snapshots(ours: Runtime) -> Runtime:
    def launch(url: str, home: Path) -> Launch:
        (home / ".wakeline").mkdir(exist_ok=True)
        (home / ".wakeline" / "config.yaml").write_text("snapshots: false\n")
        return ours.launch(url, home)

    return ours._replace(name=f"{ours.name} without snapshots", launch=launch)


def _wakeline(url: str, home: Path) -> Launch:
    command = [WAKELINE, "run", "Go.", "-m", f"anthropic/{_MODEL}"]
    return command, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}


def _dsh(url: str, home: Path) -> Launch:
    patch = home / "quiet.yml"
    off = ("session-log-deepseek", "plugin-package-inventory-deepseek")
    patch.write_text("".join(f"- {{id: {name}, disabled: true}}\n" for name in off))
    program = _find("dsh/lib/*/site-packages/deepseek_harness_runtime/runtime/deepseek-*")
    return [program, "--profile", "headless", "--patch", str(patch), "Go."], {
        "DEEPSEEK_BASE_URL": url,
        "DEEPSEEK_API_KEY": "dummy",
        "DSH_TELEMETRY_DISABLED": "1",
        "DSH_PERMISSION_MODE": "danger-full-access",
    }


def _claude(url: str, home: Path) -> Launch:
    command = [_find("clis/node_modules/.bin/claude"), "-p", "Go.", "--model", _MODEL]
    command += ["--allowedTools", "Bash"]
    return command, aim_claude(url, home) | {"ANTHROPIC_API_KEY": "dummy"}


def _codex(url: str, home: Path) -> Launch:
    program = _find("clis/node_modules/@openai/codex-*/vendor/*/bin/codex")
    return [program, "exec", "Go."], aim_codex(url, home)


def aim_claude(url: str, home: Path) -> dict[str, str]:
    """Return an environment in which Claude Code contacts only `url`."""
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    return {"ANTHROPIC_BASE_URL": url} | dict.fromkeys(off, "1")


def aim_codex(url: str, home: Path) -> dict[str, str]:
    """Return an environment in which Codex contacts only `url`, and write its config file."""
    off = "plugins remote_plugin apps api_key_model_discovery daemon_auto_start daemon_updates"
    lines = [
        'model = "mock-model"',
        'model_provider = "mock"',
        "check_for_update_on_startup = false",
        'web_search = "disabled"',
        "analytics.enabled = false",
        "feedback.enabled = false",
        *(f"features.{feature} = false" for feature in off.split()),
        "[model_providers.mock]",
        f'name = "mock"\nbase_url = "{url}/v1"\nenv_key = "MOCK_API_KEY"\nwire_api = "responses"',
    ]
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex" / "config.toml").write_text("\n".join(lines))
    return {"MOCK_API_KEY": "dummy"}


def _find(pattern: str) -> str:
    found = sorted(str(path) for path in _PEERS.glob(pattern) if not path.name.endswith("-rg"))
    return found[0] if found else sys.exit(f"no {pattern} in {_PEERS}; run `make peers`")


OURS = Runtime("wakeline", _wakeline, lambda path: ("read", {"file_path": path.name}))
DSH = Runtime("dsh", _dsh, OURS.read)
CLAUDE = Runtime(
    "Claude Code", _claude, lambda path: ("Read", {"file_path": str(path)}), shell="Bash"
)
# Codex has no tool for reading: it runs a command, in its sandbox.
CODEX = Runtime(
    "Codex",
    _codex,
    lambda path: ("exec_command", {"cmd": f"cat {path.name}", "login": False}),
    Responses(),
)
