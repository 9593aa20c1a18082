"""Checks that each MCP server, hook and rule of Claude Code's files is used, or is named."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.fuzzing import mutations
from wakeline.runtime.config import loader, mcp_servers
from wakeline.runtime.hooks import definitions
from wakeline.runtime.policy import claude_matching
from wakeline.tools.contract import Needs
from wakeline.tools.system.shell.analysis import analyze

_SERVERS = {
    "db": {"command": "./db.sh", "args": ["--port", 1, "${A:-b}"], "env": {"K": "${A}"}},
    "web": {
        "type": "http",
        "url": "https://${HOST:-example.invalid}/mcp",
        "headers": {"Authorization": "Bearer ${A}"},
        "oauth": {"clientId": "c", "callbackPort": 1, "scopes": "a b"},
    },
}
_HANDLER = {"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/db.sh -x', "timeout": 5}
_SETTINGS = {
    "permissions": {
        "allow": ["Bash(npm test:*)", "mcp__db"],
        "ask": ["Bash(git * main)", "Edit(/src/**/*.{py,js})", "Agent(review)"],
        "deny": ["Read(./.env)", "Read(~/a/[bc]*)", "WebFetch(domain:example.invalid)"],
    },
    "hooks": {
        "PreToolUse": [{"matcher": r"^mcp__(\w+)$", "hooks": [_HANDLER | {"if": "Bash(rm *)"}]}],
        "Stop": [{"hooks": [{"command": "python", "args": ["db.sh"], "async": True}]}],
    },
}
_WORDS = (
    *"()[]{}*?+|^$\\/~'\"`:,. \0\né\ud800",
    *("${", "**/", "~x/", "[z-a]", "{1..99999999}", "{a,b}" * 30, "*a" * 40, "x" * 300, "+)+(a"),
    *("(" * 400, "${A:-" * 20_000),
)
_TOOL = "mcp__tracker__list_the_open_issues_of_a_project-v2"


def case(random: Random, folder: Path) -> bool:
    name, seed = random.choice(
        ((".mcp.json", {"mcpServers": _SERVERS}), *[(".claude/settings.json", _SETTINGS)] * 2)
    )
    mutate = random.choice((mutations.reshaped, _with_odd_text, _with_odd_text))
    (root := folder / "work").joinpath(".claude").mkdir(parents=True)
    (root / "db.sh").touch()
    (root / name).write_bytes(data := mutate(random, seed))
    (home := folder / ".wakeline").mkdir()
    (home / "config.yaml").write_text("adopt: [claude]")  # Without it, `trusted` omits these files.
    loaded = loader.load(home, root, trusted=True)
    for entry in (entries := mcp_servers.entries(loaded.sources)):
        if not entry.inactive:
            with suppress(ValueError):
                mcp_servers.expand(entry, {"A": "a"}, ())
    hooks = definitions.read(loaded, root)
    for hook in hooks.hooks:
        hook.matches([_TOOL])
    line = analyze("npm test -w && git -C a push origin main", root)
    files = Needs(reads=[root / ".env"], writes=[root / "src" / ("a" * 60)], hosts=["a.invalid"])
    for rule in loaded.claude_rules:
        claude_matching.catches(rule, "bash", Needs(command=line), [root])
        claude_matching.catches(rule, "web_fetch", files, [root])
    claude_matching.covering(loaded.claude_rules, line.commands[0])
    if mutate is _with_odd_text:
        assert loaded.active_sources, f"one text spoilt the file: {data[:200]!r}"
        rules = len(loaded.claude_rules) + len(loaded.skipped_rules)
        counts = (len(entries), rules, len(hooks.hooks) + len(hooks.skipped))
        assert counts in ((2, 0, 0), (0, 8, 2)), "an entry was passed over"
    return bool(loaded.active_sources)


def _with_odd_text(random: Random, seed: Any) -> bytes:
    return json.dumps(mutations.reworded(random, seed, _WORDS)).encode()
