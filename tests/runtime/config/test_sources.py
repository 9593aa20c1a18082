"""Claude Code's files: when they count, and that an agent cannot change them unasked."""

import json
from pathlib import Path

import pytest

from support.harness import call
from support.snapshots import bash, project, write
from wakeline.runtime.config import scripts

SETTINGS = ".claude/settings.json"
NO_TOUCH = {"permissions": {"deny": ["Bash(touch:*)"]}}
# No session here has this event, so the hook never runs.
HOOKED = {"hooks": {"PreCompact": [{"hooks": [{"type": "command", "command": "sh lint.sh"}]}]}}


def counts(harness, *flags):
    return harness.play([bash("touch made"), "Done."], *flags).results[0].code == "TOOL_REFUSED"


def notices(harness):
    stderr = harness.cli("run", "Go.", "-m", harness.script(["Done."])).stderr
    return [line for line in stderr.splitlines() if line.startswith("skipped")]


def doctor(harness):
    checks = harness.cli("doctor", "--json").json["checks"]
    return "\n".join(f"{check['status']} {check['message']}" for check in checks)


@pytest.mark.slow
def test_a_projects_file_counts_only_as_it_was_shown_and_pinned(harness):
    harness.write(SETTINGS, json.dumps(NO_TOUCH | HOOKED))
    harness.write("lint.sh", "true\n")
    harness.cli("init")
    assert not counts(harness) and "is skipped: not trusted" in doctor(harness)
    shown = harness.cli("trust").stdout
    assert "  hook PreCompact: sh lint.sh\n  deny: Bash(touch:*)\n  script lint.sh\n" in shown
    harness.write(SETTINGS, json.dumps({"theme": "dark"} | NO_TOUCH | HOOKED, indent=2))
    assert counts(harness) and "(hooks: PreCompact; rules: deny) is active" in doctor(harness)
    harness.write("lint.sh", "false\n")
    assert not counts(harness) and "lint.sh changed since it was trusted" in notices(harness)[0]


def test_untrusted_and_malformed_files_give_one_notice_and_the_session_runs(harness):
    harness.write(SETTINGS, json.dumps(NO_TOUCH))
    harness.write(".claude/settings.local.json", '{"model": "opus"}')
    harness.write(".mcp.json", '{"mcpServers": {,}}')
    (notice,) = notices(harness)
    assert "settings.json (not trusted)" in notice and "local" not in notice
    assert ".mcp.json (it cannot be used: Expecting property name" in notice


def test_the_trust_flag_covers_them_only_with_adopt(harness):
    harness.write(SETTINGS, json.dumps(NO_TOUCH))
    assert not counts(harness, "--trust")
    harness.write(".wakeline/config.yaml", "adopt: [claude]\n")
    assert counts(harness, "--trust")


def test_only_the_users_own_config_adopts_their_files(harness):
    path = Path(harness.env["HOME"], SETTINGS)
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(NO_TOUCH), encoding="utf-8-sig")
    harness.write(".wakeline/config.yaml", "adopt: [claude]\n")
    assert not counts(harness, "--trust")
    harness.cli("trust")
    assert "(rules: deny) is unused: your config does not have" in doctor(harness)
    harness.configure(adopt=["claude"])
    assert counts(harness)


@pytest.mark.parametrize("name", [".mcp.json", ".claude/settings.local.json", "lint.sh", "link"])
def test_a_file_tool_asks_before_it_writes_one(harness, name):
    harness.write(SETTINGS, json.dumps(HOOKED))
    harness.write("lint.sh", "true\n")
    (harness.workspace / "link").symlink_to(SETTINGS)
    harness.cli("trust")
    log = harness.play([call("read", file_path="lint.sh"), write(name), "Done."], expect=3)
    assert "starts programs or grants" in log.data("approval/asked")[0]["reason"]


@pytest.mark.slow
def test_a_sandboxed_command_cannot_write_one(harness):
    project(harness, {SETTINGS: (text := json.dumps(HOOKED)), "lint.sh": "true\n"})
    harness.write(".claude/settings.local.json", "{}")
    harness.cli("trust")
    lines = [
        f"echo > {SETTINGS}; echo > lint.sh; echo {{}} > .mcp.json",
        f"mv -T .claude old; mkdir .claude; echo > {SETTINGS}",
        "touch new && git stash -u",
    ]
    log = harness.play([*map(bash, lines), "Done."])
    assert (harness.workspace / SETTINGS).read_text() == text
    assert (harness.workspace / "lint.sh").read_text() == "true\n"
    assert not (harness.workspace / ".mcp.json").exists()
    assert "which ask the user" in log.results[0].text and log.results[2].value["exit_code"] == 0


def test_without_the_sandbox_a_command_that_writes_one_asks(harness):
    harness.configure(sandbox="danger-full-access", gate_policies={"bash": "auto"})
    harness.play([bash("cat .mcp.json"), bash("echo {} > .mcp.json"), "Done."], expect=3)
    assert len(harness.log().results) == 1 and not (harness.workspace / ".mcp.json").exists()


@pytest.mark.parametrize(
    "entry",
    [
        {"command": '"$CLAUDE_PROJECT_DIR"/a\\ b.py --on notes.txt'},
        {"command": "bash -c 'cd . && python3 \"./a b.py\"|cat'"},
        {"command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/a b.py", "notes.txt"]},
        {"command": "tool", "args": ["--plugin=${DIR:-.}/a b.py"]},
    ],
)
def test_a_script_is_found_however_it_is_named_and_data_is_not(tmp_path, entry):
    for name in ("a b.py", "notes.txt", "other.py"):
        (tmp_path / name).write_text("text")
    assert scripts.named_in({"server": entry}, tmp_path) == [tmp_path / "a b.py"]
