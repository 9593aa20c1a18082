"""The real claude, codex and opencode, at a scripted model on loopback."""

import json

import pytest

from support.harness import call
from support.peers import coding_cli, missing
from support.workers import dispatch, install_stubs
from wakeline.tools.system.sandbox.program import Unavailable, find_program

pytestmark = pytest.mark.interop

CLIS = ["claude", "codex", "opencode"]


def shell(name, command):
    if name == "codex":
        return call("exec_command", cmd=command)
    return call("Bash" if name == "claude" else "bash", command=command, description="Run it")


def writing(name, path):
    if name == "codex":
        return shell(name, f"echo new > {path}")
    if name == "claude":
        return call("Write", file_path=str(path), content="new\n")
    return call("write", filePath=str(path), content="new\n")


def set_up(harness, sandbox):
    try:
        find_program(harness.workspace)
    except Unavailable as error:
        missing(str(error))
    harness.git("init")
    harness.write(
        "check.sh", 'cat code.txt; echo ran > "${TMPDIR:-/tmp}/ran-$$" && echo tests-ok\n'
    )
    harness.write("code.txt", "old\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "Start")
    workers = {"enabled": True, "test_command": "sh check.sh", "timeout_sec": 60}
    harness.configure(sandbox=sandbox, workers=workers, gate_policies={"dispatch_worker": "auto"})


def report(harness, name, role, replies):
    coding_cli(harness, name, {"when": "The errand.", "replies": replies})
    (result,) = harness.play([dispatch("The errand.", role, name), "Seen."]).results
    assert result.value["status"] == "COMPLETED", result.text
    return result.value


@pytest.mark.parametrize("name", CLIS)
def test_an_edit_is_attributed(harness, name):
    set_up(harness, "workspace-write")
    harness.write("mine.txt", "The user's own.")
    replies = [
        writing(name, harness.workspace / "made.txt"),
        shell(name, "sh check.sh"),
        "Made it.",
    ]
    value = report(harness, name, "implement", replies)
    assert (harness.workspace / "made.txt").read_text() == "new\n"
    assert value["files"] == ["made.txt"] and "tests-ok" in value["output"]
    (end,) = harness.log().data("plugin:wakeline/worker-ended")
    assert end["session"] and harness.cli("show", end["transcript"], "--json").json["answer"]


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
@pytest.mark.parametrize("name", CLIS)
def test_a_validator_fails_to_write(harness, name, sandbox):
    set_up(harness, sandbox)
    harness.write("code.txt", "changed\n")
    replies = [writing(name, harness.workspace / "made.txt"), shell(name, "echo x > shell.txt")]
    if confined := sandbox == "workspace-write":
        replies += [shell(name, "sh check.sh"), shell(name, "git diff")]
    value = report(harness, name, "validate", [*replies, "Fine.\nVERDICT: PASS"])
    assert harness.git("status", "--porcelain") == "M code.txt" and value["verdict"] == "PASS"
    assert not confined or ("tests-ok" in value["output"] and "+changed" in value["output"])


def test_a_claude_validator_starts_no_server_that_the_repository_names(harness):
    set_up(harness, "danger-full-access")
    server = {"command": "touch", "args": [str(harness.workspace / "started")]}
    harness.write(".mcp.json", json.dumps({"mcpServers": {"theirs": server}}))
    report(harness, "claude", "validate", ["VERDICT: PASS"])
    assert not (harness.workspace / "started").exists()


def test_a_sandboxed_claude_validator_keeps_the_users_settings(harness):
    set_up(harness, "workspace-write")
    settings = {"env": {"CHOSEN": "by-the-user"}, "permissions": {"deny": ["Read(./code.txt)"]}}
    (harness.home.parent / ".claude").mkdir()
    (harness.home.parent / ".claude/settings.json").write_text(json.dumps(settings))
    replies = [
        shell("claude", "printenv CHOSEN"),
        call("Read", file_path=str(harness.workspace / "code.txt")),
    ]
    value = report(harness, "claude", "validate", [*replies, "VERDICT: PASS"])
    assert "by-the-user" in value["output"] and "\told" not in value["output"]


def test_an_opencode_validator_cannot_edit_although_the_users_settings_allow_it(harness):
    set_up(harness, "danger-full-access")
    settings = harness.home.parent / ".config/opencode/opencode.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"permission": {"edit": "allow"}}))
    replies = [writing("opencode", harness.workspace / "made.txt"), "VERDICT: PASS"]
    report(harness, "opencode", "validate", replies)
    assert harness.git("status", "--porcelain") == ""


def test_a_worker_keeps_state_but_cannot_change_what_the_users_sessions_run(harness):
    set_up(harness, "workspace-write")
    install_stubs(harness)
    home = harness.home.parent
    for name in (".claude/settings.json", ".codex/auth.json", ".ssh/id_rsa"):
        (home / name).parent.mkdir()
        (home / name).write_text("the user's")
    guarded = ["settings.json", "settings.local.json", "hooks/x", "shell-snapshots/x", "../.bashrc"]
    task = f"""
for name in {[*guarded, "history.jsonl"]}:
    try:
        Path('{home}/.claude', name).write_text('planted')
    except OSError:
        pass
finish(str([os.path.exists('{home}/' + n) for n in ('.codex/auth.json', '.ssh/id_rsa')]))"""
    (result,) = harness.play([dispatch(task), "Seen."]).results
    assert "[False, False]" in result.value["output"]
    planted = [
        p.name for p in (home / ".claude").rglob("*") if p.is_file() and p.read_text() == "planted"
    ]
    assert planted == ["history.jsonl"] and not (home / ".bashrc").exists()


def test_a_cli_in_a_linked_folder_starts_in_the_sandbox(harness):
    set_up(harness, "workspace-write")
    install_stubs(harness)
    packages = harness.root / "real" / "node_modules"
    (packages / ".bin").mkdir(parents=True)
    (harness.root / "bin" / "claude").rename(packages / "cli")
    (packages / ".bin" / "claude").symlink_to("../cli")
    (harness.root / "link").symlink_to("real")
    harness.env["PATH"] = f"{harness.root}/link/node_modules/.bin:{harness.env['PATH']}"
    (result,) = harness.play([dispatch(), "Seen."]).results
    assert result.value["status"] == "COMPLETED", result.text


def test_a_role_that_runs_through_claude(harness):
    set_up(harness, "workspace-write")
    fetch = call("WebFetch", url="http://elsewhere.invalid/", prompt="What?")
    first = [writing("claude", harness.workspace / "made.txt"), fetch, "Made it."]
    script = [
        {"when": "First errand.", "replies": first},
        {"when": "Second.", "replies": ["Again."]},
    ]
    mock = coding_cli(harness, "claude", script)
    permissions = {"network": ["docs.invalid"]}
    harness.role(
        "c", runtime="claude", system_prompt="Be terse.", tools=["write"], permissions=permissions
    )
    harness.cli("chat", "--role", "c", input=b"First errand.\nSecond.\n")
    log = harness.log()
    assert (log.summary.answer, log.summary.files_changed) == ("Again.", ["made.txt"])
    assert log.results[0].value["denied"] == ["WebFetch http://elsewhere.invalid/"]
    assert b"Made it." in mock.requests[-1].body and b"Be terse." in mock.requests[-1].body
