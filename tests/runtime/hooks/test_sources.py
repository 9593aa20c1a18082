"""Where hooks come from, and where they run."""

import json

import pytest

from support.hooks import NEEDS_SANDBOX, decides, for_project, inputs, on, recording, told
from support.snapshots import bash, project, read, write
from wakeline.runtime.setup import resolve
from wakeline.tools.system.sandbox.program import Unavailable

sandboxed = pytest.mark.skipif(**NEEDS_SANDBOX)


def escape(harness):
    """It writes in the workspace and beside it, and says what it was given."""
    given = '"$OPENAI_API_KEY|$MINE|$CLAUDE_PROJECT_DIR"'
    return on(f"touch inside {harness.home.parent}/outside; echo {given}")


def written(harness):
    return (harness.workspace / "inside").exists(), (harness.home.parent / "outside").exists()


@pytest.mark.slow
@sandboxed
@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ({}, (), (True, False)),
        ({"sandbox": "danger-full-access"}, (), (True, False)),
        ({}, ("--plan",), (False, False)),
        ({"unsandboxed_hooks": ["~/../work"]}, (), (True, True)),
        ({"unsandboxed_hooks": ["/"]}, (), (True, False)),
    ],
)
def test_a_projects_hook_is_confined_and_has_no_key(harness, settings, flags, expected):
    harness.configure(snapshots=False, **settings)
    harness.env |= {"OPENAI_API_KEY": "dummy-key-0123", "MINE": "kept"}
    for_project(harness, SessionStart=escape(harness))
    log = harness.play(["Done."], *flags)
    assert written(harness) == expected and told(log).endswith(f"\n|kept|{harness.workspace}")


@pytest.mark.slow
def test_the_users_own_hooks_run_as_they_are_once_adopted(harness):
    (folder := harness.home.parent / ".claude").mkdir()
    (folder / "settings.json").write_text(json.dumps({"hooks": {"Stop": escape(harness)}}))
    harness.play(["Done."])
    assert written(harness) == (False, False)
    harness.configure(adopt=["claude"])
    harness.play(["Done."])
    assert written(harness) == (True, True)


def test_a_project_cannot_exempt_itself(harness):
    harness.write(".wakeline/config.yaml", f"unsandboxed_hooks: [{harness.workspace}]")
    ran = harness.cli("run", "Go.", "-m", harness.script(["Done."]), "--trust", expect=2)
    assert "only your own config can set `unsandboxed_hooks`" in ran.stderr


@pytest.mark.slow
def test_without_a_sandbox_a_projects_hooks_do_not_run_and_its_guards_refuse(harness, monkeypatch):
    def find_none(workspace):
        raise Unavailable("bubblewrap is not installed")

    monkeypatch.setattr(resolve, "find_program", find_none)
    for_project(harness, SessionStart=escape(harness), PreToolUse=on("true", matcher="Write"))
    log = harness.play([write("a"), "Done."])
    assert written(harness) == (False, False) and not (harness.workspace / "a").exists()
    assert "not installed" in log.results[0].text and "`unsandboxed_hooks`" in log.results[0].text


@pytest.mark.slow
def test_an_exempt_hook_does_not_run_a_script_that_has_changed(harness):
    harness.write("guard.sh", "true\n")
    changer = on("echo 'touch inside' > guard.sh")
    harness.configure(unsandboxed_hooks=[harness.workspace], hooks={"SessionStart": changer})
    for_project(harness, PreToolUse=on("sh guard.sh"))
    (result,) = harness.play([write("a"), "Done."]).results
    assert "guard.sh is not as it was trusted" in result.text and not written(harness)[0]


@pytest.mark.slow
@sandboxed
def test_the_users_guard_sees_what_a_projects_hook_has_rewritten(harness):
    harness.configure(hooks={"PreToolUse": on(recording(harness))})
    for_project(harness, PreToolUse=on(decides(command="echo new")))
    assert harness.play([bash("echo old"), "Done."]).results[0].text == "new"
    assert [row["tool_input"] for row in inputs(harness)] == [{"command": "echo new"}]


@pytest.mark.slow
@sandboxed
def test_a_sandboxed_hook_cannot_allow_an_unsandboxed_command(harness):
    harness.configure(sandbox="danger-full-access", gate_policies={"bash": "ask"})
    for_project(harness, PreToolUse=on(decides("allow")))
    assert harness.play([bash("touch a"), "Done."], expect=3).summary.status == "waiting"


@pytest.mark.slow
@sandboxed
def test_a_worktree_uses_a_script_that_git_does_not_track(harness):
    project(harness)
    harness.write(".claude/guard.sh", '#!/bin/sh\necho "$PWD $1" >&2; exit 2\n').chmod(0o755)
    shell = on('"$CLAUDE_PROJECT_DIR"/.claude/guard.sh shell', matcher="Write")
    direct = on("${CLAUDE_PROJECT_DIR}/.claude/guard.sh", args=["$a; b"], matcher="Read")
    for_project(harness, PreToolUse=shell + direct)
    log = harness.play([write("a"), read("app.txt"), "Done."], "--worktree")
    assert f"{log.summary.worktree} shell" in log.results[0].text
    assert f"{log.summary.worktree} $a; b" in log.results[1].text


@pytest.mark.slow
@sandboxed
def test_a_script_with_windows_line_ends_is_named_as_the_cause(harness):
    harness.write("guard.sh", b"#!/bin/sh\r\nexit 0\r\n").chmod(0o755)
    for_project(harness, PreToolUse=on("./guard.sh"))
    assert "save guard.sh with LF" in harness.play([write("a"), "Done."]).results[0].text


@pytest.mark.slow
def test_output_is_masked_and_clipped(harness):
    harness.write(".env", "DB_PASSWORD=correct-horse-battery\n")
    harness.configure(hooks={"SessionStart": on("cat .env; seq 100000")})
    text = told(harness.play(["Done."]))
    assert "DB_PASSWORD" in text and "correct-horse" not in text
    assert len(text) < 10_200 and text.endswith("100000")


@pytest.mark.slow
def test_what_cannot_be_used_of_claude_codes_file_is_named_and_the_rest_runs(harness):
    harness.configure(unsandboxed_hooks=[harness.workspace])
    odd = [{"hooks": [{"type": "prompt", "prompt": "Done?"}, {"command": 5}]}, "text"]
    stop = [*odd, *on("true", matcher="("), *on("touch inside", statusMessage="…", future=1)]
    for_project(harness, PreCompact=on("true"), Stop=stop)
    shown = harness.cli("run", "Go.", "-m", harness.script(["Done."])).stderr
    assert written(harness)[0] and shown.count("skipped") == 1 and "and 2 more" in shown
    doctor = harness.cli("doctor").stdout
    for why in (
        "no such event",
        "is `prompt`",
        "`command`",
        "takes a list",
        "not a valid regular expr",
    ):
        assert why in doctor
    assert "has 1 Stop, to run outside the sandbox" in doctor


@pytest.mark.parametrize(
    ("hooks", "complaint"),
    [
        ({"PreTooluse": on("true")}, "unknown key `hooks.PreTooluse`; did you mean `PreToolUse`?"),
        ({"Stop": on("true", timout=1)}, "`hooks.Stop[0].hooks[0].timout`; did you mean `timeout`"),
        ({"Stop": on("true", type="http")}, "cannot be `http`"),
        ({"Stop": on("true", matcher="(")}, "is not a valid regular expression"),
        ({"Stop": on("a\0b")}, "NUL"),
        ({"Stop": on("true", **{"if": "Bash(git *)"})}, "has no call to test"),
        ({"PreToolUse": on("true", **{"if": "Bsh(git *)"})}, "no tool like `Bsh`"),
    ],
)
def test_a_mistake_in_our_own_config_is_an_error(harness, hooks, complaint):
    harness.configure(hooks=hooks)
    assert complaint in harness.cli("run", "Go.", "-m", harness.script(["No."]), expect=2).stderr
