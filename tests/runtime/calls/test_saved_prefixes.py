"""Prefix rules in whole sessions: from flags, from config, and saved by an answer."""

import asyncio
from pathlib import Path

import pytest

from support import subagents
from support.harness import call
from support.workflows import define
from wakeline.events.errors import WakelineError
from wakeline.events.store import Store
from wakeline.runtime.api import New, open_session
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.runtime.host import control
from wakeline.runtime.setup import permissions
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve

TOUCH = "bash(touch:*)"
ALWAYS = Answer(True, person("cli"), for_project=True)


@pytest.fixture(autouse=True)
def asking(harness):
    subagents.configure(harness, gate_policies={"bash": "ask"}, snapshots=False)


def bash(command):
    return call("bash", command=command)


def rules(log):
    return [data["rule"] for data in log.data("tool/call")]


def saved(harness, **options):
    return [
        p["value"] for p in harness.cli("permissions", "--json", **options).json["saved_prefixes"]
    ]


def mail(harness, answer=ALWAYS):
    question = harness.cli("inbox", "--json").json[0]
    with harness._isolated():
        control.answer(Store(harness.home / "sessions"), question["id"], answer)


def host(harness, script, asker):
    async def drive():
        options = Options(harness.script(script))
        return await (await open_session(New(harness.workspace, "Go."), options, (), asker)).wait()

    with harness._isolated():
        log = harness.log(asyncio.run(drive()).id)
    log.assert_clean_audit()
    return log


@pytest.mark.parametrize("flags", [(), ("--sandbox", "danger-full-access")])
def test_flags_and_config_give_rules_and_the_log_names_them(harness, flags):
    harness.configure(gate_policies={"bash": "ask", "bash(touch no:*)": "deny"}, snapshots=False)
    script = [bash("touch a,b"), bash("touch no"), bash("mkdir d && touch c"), "Done."]
    allow = "network, bash(touch a,b:*),bash(mkdir:*)"
    log = harness.play(script, "--allow", allow, *flags, expect=3)
    assert rules(log) == ["policy:bash(touch a,b:*)", "policy:bash(touch no:*)", "policy:bash"]
    assert [path.name for path in harness.workspace.iterdir()] == ["a,b"]
    log.assert_event("approval/asked", times=1, prefixes=[TOUCH])


def test_a_malformed_rule_stops_the_command_and_names_its_place(harness):
    ran = harness.cli("run", "Go.", "--allow", "bash(npm test)", expect=2)
    assert "--allow" in ran.stderr and "did you mean `bash(npm test:*)`" in ran.stderr
    harness.configure(gate_policies={"bash(a | b:*)": "deny"})
    assert "config.yaml: gate_policies" in harness.cli("permissions", expect=2).stderr


def test_an_answer_without_a_host_holds_in_all_of_the_project_and_nowhere_else(harness):
    harness.write("web/file")
    harness.git("init")
    harness.git("add", ".")
    harness.git("commit", "-m", "Start")
    harness.git("worktree", "add", harness.root / "linked")
    (harness.root / "other").mkdir()
    harness.play([[bash("touch a"), bash("touch b")], "Done."], "--worktree", expect=3)
    mail(harness)
    harness.cli("resume", "last")
    log = harness.log()
    assert log.data("approval/decided")[1]["decidedBy"]["name"] == f"project:{TOUCH}"
    assert f"saving {TOUCH}" in harness.cli("audit", "last").stdout
    assert harness.git("status", "--porcelain", "--ignored") == ""

    log = harness.play([bash("touch c"), "Done."], cwd=harness.workspace / "web")
    assert (rules(log), log.events("approval/asked")) == ([f"project:{TOUCH}"], [])
    assert saved(harness, cwd=harness.root / "linked") == [TOUCH]
    assert saved(harness, cwd=harness.root / "other") == []


@pytest.mark.parametrize("by_mail", [False, True])
def test_saving_and_removing_hold_at_once_in_a_live_host(harness, by_mail):
    asked = []

    async def asker(question, preview):
        asked.append(preview)
        if preview == "mkdir d":
            permissions.remove(resolve(harness.workspace, Options("script/x"), is_run=True), TOUCH)
        if preview != "touch a":
            return Answer(True, person("terminal"))
        if not by_mail:
            return ALWAYS
        await asyncio.to_thread(control.answer, Store(), question.id, ALWAYS)
        return None

    commands = ["touch a", "touch b", "mkdir d", "touch c"]
    log = host(harness, [*map(bash, commands), "Done."], asker)
    assert asked == ["touch a", "mkdir d", "touch c"]
    assert rules(log)[1] == f"project:{TOUCH}"


def test_one_answer_settles_the_children_that_wait_for_the_terminal(harness):
    asked = []

    async def asker(question, preview):
        asked.append(preview)
        while len([log for log in harness.logs() if log.events("approval/asked")]) < 2:
            await asyncio.sleep(0.01)
        return ALWAYS

    children = [subagents.child(name, bash(f"touch {name}"), "Done.") for name in "ab"]
    root = subagents.parent([subagents.sub("a"), subagents.sub("b")], bash("touch c"), "Done.")
    host(harness, [*children, root], asker)
    assert len(asked) == 1
    assert sorted(path.name for path in harness.workspace.iterdir()) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("command", "answer"), [("touch a", ALWAYS._replace(allow=False)), ("rm -f a", ALWAYS)]
)
def test_a_denial_or_a_question_without_prefixes_saves_nothing(harness, command, answer):
    harness.play([bash(command), "Done."], expect=3)
    with pytest.raises(WakelineError, match=r"takes only a note|offers no command prefix"):
        mail(harness, answer)
    assert harness.log().data("approval/decided") == []
    assert not (harness.home / "permissions").exists()


def test_a_failure_to_save_is_told_and_the_answer_stands(harness):
    (harness.home / "permissions").touch()
    harness.play([bash("touch a"), "Done."], expect=3)
    with pytest.raises(WakelineError, match="was not saved: cannot write"):
        mail(harness)
    harness.cli("resume", "last")
    assert (harness.workspace / "a").exists()


def test_permissions_lists_sources_and_removes_only_what_was_saved(harness):
    harness.play([bash("touch a; mkdir b"), "Done."], expect=3)
    mail(harness)
    harness.configure(gate_policies={"bash(ls:*)": "deny"}, network=["example.com"])
    config, found = str(harness.home / "config.yaml"), harness.cli("permissions", "--json").json
    assert found["gate_mode"] == {"value": "ask", "source": "built-in"}
    assert found["open_hosts"] == [{"value": "example.com", "source": config}]
    assert found["gate_policies"]["bash(ls:*)"] == {"value": "deny", "source": config}

    # A person edits the file on Windows, and makes a mistake.
    file = Path(found["saved_prefixes"][0]["source"])
    file.write_bytes((file.read_text() + "bash(make)\n").replace("\n", "\r\n").encode("utf-16"))
    ran = harness.cli("permissions")
    assert f"  {TOUCH}\n  bash(mkdir:*)\n    from {file}\n" in ran.stdout
    assert "line 4 is left out: did you mean `bash(make:*)`" in ran.stderr

    assert config in harness.cli("permissions", "--remove", "bash(ls:*)", expect=2).stderr
    assert TOUCH in harness.cli("permissions", "--remove", "bash(tuch:*)", expect=2).stderr
    harness.cli("permissions", "--remove", "bash( touch :*)")
    assert file.read_text().splitlines()[1:] == ["bash(mkdir:*)", "bash(make)"]


def test_a_workflows_commands_obey_the_rules(harness):
    harness.configure(gate_policies={TOUCH: "deny"}, snapshots=False)
    define(harness, {"a": {"type": "code", "command": "env touch a"}}, name="w")
    assert TOUCH in harness.cli("start", "w", "Go.", "-m", harness.script([]), expect=2).stderr
    gate = {"type": "gate", "checks": [{"file": "no"}], "on_fail": "a"}  # It is not sure to fail.
    define(harness, {"g": gate, "a": {"type": "code", "command": "env touch a"}}, name="w")
    harness.cli("start", "w", "Go.", "-m", harness.script([]), expect=1)
    assert rules(harness.log()) == [f"policy:{TOUCH}"]
    assert not (harness.workspace / "a").exists()


def test_a_saved_prefix_does_not_lift_a_later_denial_of_all_commands(harness):
    harness.play([bash("touch a"), "Done."], expect=3)
    mail(harness)
    harness.configure(gate_policies={"bash": "deny"})
    assert rules(harness.play([bash("touch b"), "Done."])) == ["policy:bash"]
    assert not (harness.workspace / "b").exists()
