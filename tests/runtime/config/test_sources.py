"""Claude Code's files: when they count, and that an agent cannot change them unasked."""

import json
from pathlib import Path

import pytest

from support.harness import call
from support.hooks import NEEDS_SANDBOX, decided, for_project, on
from support.mcp import received, stub, use_stub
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
    harness.write(SETTINGS, json.dumps(NO_TOUCH))
    assert counts(harness) and "changed since it was trusted" in notices(harness)[0]


@pytest.mark.slow
@pytest.mark.skipif(**NEEDS_SANDBOX)
def test_a_changed_or_new_script_lifts_no_other_guard(harness):
    harness.write("lint.sh", "true\n")
    for_project(harness, PreToolUse=on("echo lint; exit 2"), SessionStart=on("sh lint.sh"))
    harness.write("lint", "#!/bin/sh\n")
    harness.write("lint.sh", "touch ran\n")
    assert counts(harness) and not (harness.workspace / "ran").exists()
    assert "lint.sh has changed" in notices(harness)[0]


@pytest.mark.slow
@pytest.mark.skipif(**NEEDS_SANDBOX)
def test_a_guard_whose_script_changes_in_the_session_refuses(harness):
    harness.write("guard.sh", "exit 2\n")
    use_stub(harness)
    for_project(harness, PreToolUse=on("sh guard.sh", matcher="Bash"))
    change = call("mcp__stub__write", path="guard.sh", text="exit 0")
    log = harness.play([change, bash("touch made"), "Done."])
    assert "not as it was trusted" in log.results[1].text
    assert not (harness.workspace / "made").exists()


@pytest.mark.slow
def test_a_script_that_came_after_the_trust_never_runs_outside_the_sandbox(harness):
    harness.configure(unsandboxed_hooks=[harness.workspace])
    for_project(harness, Stop=on("sh check.sh || true"))
    harness.play([write("check.sh", "touch ran"), "Done."])
    assert (harness.workspace / "check.sh").exists() and not (harness.workspace / "ran").exists()


def test_what_is_switched_off_in_claude_code_stays_off(harness):
    harness.write(".mcp.json", json.dumps({"mcpServers": {"stub": stub(harness)}}))
    off = {"disableAllHooks": True, "disabledMcpjsonServers": ["stub"], "env": {"A": "1"}}
    harness.write(".claude/settings.local.json", json.dumps(off))
    harness.configure(hooks={"Stop": on("true")})
    for_project(harness, SessionStart=on("true"))
    assert decided(harness.play(["Done."])) == [("Stop", "pass")]
    assert received(harness, "initialize") == [] and "does not read env" in doctor(harness)


def test_a_dry_run_pins_nothing_and_half_an_emoji_breaks_nothing(harness):
    harness.write(SETTINGS, r'{"permissions": {"deny": ["Bash(touch:*)", "Bash(a \ud83d)"]}}')
    assert "deny: Bash(touch:*)" in harness.cli("trust", "--dry-run").stdout
    assert not counts(harness)
    harness.cli("trust")
    assert counts(harness)


@pytest.mark.slow
@pytest.mark.skipif(**NEEDS_SANDBOX)
def test_a_checkout_that_meets_a_guarded_file_is_finished_with_approval(harness):
    project(harness, {".mcp.json": "{}"})
    harness.git("branch", "other")
    harness.write(".mcp.json", "{ }")
    harness.git("commit", "-am", "space")
    steps = [bash("git switch other"), bash("git checkout HEAD -- .mcp.json"), "Done."]
    assert "only half done" in harness.play(steps, expect=3).results[0].text
    harness.cli("approve", harness.cli("inbox", "--json").json[0]["id"], "--resume")
    assert harness.git("status", "--short") == ""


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
@pytest.mark.skipif(**NEEDS_SANDBOX)
def test_a_sandboxed_command_cannot_write_one(harness):
    project(harness, {SETTINGS: (text := json.dumps(HOOKED)), "lint.sh": "true\n"})
    harness.write(".claude/settings.local.json", "{}")
    harness.cli("trust")
    lines = [
        f"echo > {SETTINGS}; echo > lint.sh; echo {{}} > .mcp.json",
        f"mv -T .claude old; mkdir .claude; echo > {SETTINGS}",
        "touch new && git stash -u",
    ]
    for number, line in enumerate(lines):  # In a script, the gate does not see what they name.
        harness.write(f"{number}.log", line)
    log = harness.play([*(bash(f"sh {number}.log") for number in range(3)), "Done."])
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
        {"command": "sh", "args": ["-c", "cd srv && python3 '../a b.py'"]},
        {"command": "tool", "args": ["--plugin=${DIR:-.}/a b.py"]},
    ],
)
def test_a_script_is_found_however_it_is_named_and_data_is_not(tmp_path, entry):
    (tmp_path / "srv").mkdir()
    for name in ("a b.py", "notes.txt", "other.py"):
        (tmp_path / name).write_text("text")
    assert scripts.named_in({"server": entry}, tmp_path) == [tmp_path / "a b.py"]
