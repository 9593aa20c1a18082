"""Questions, answers and mail, between real processes."""

import shutil

import pexpect
import pytest

from support.harness import COMMAND, call, until
from support.processes import running_in
from wakeline.events import vocabulary as v
from wakeline.events.mailbox import Mail, Mailbox
from wakeline.events.messages import Source
from wakeline.runtime.snapshots.recorder import Recorder

WAITS = call("bash", command="touch up; until [ -e go ]; do sleep 0.01; done")


def appends(word):
    return call("bash", command=f"echo {word} >> out")


def out(harness):
    path = harness.workspace / "out"
    return path.read_text().split() if path.exists() else []


def questions(harness):
    return [question["id"] for question in harness.cli("inbox", "--json").json]


@pytest.fixture
def asking(harness):
    harness.configure(gate_policies={"bash": "ask"})
    return harness


def test_park_approve_from_another_process_and_resume(asking):
    log = asking.play([appends("once"), "Done."], expect=3)
    (question,) = asking.cli("inbox", "--json").json
    assert question | {"id": "", "reason": ""} == {
        "id": "",
        "session": log.id,
        "root": log.id,
        "lineage": [],
        "tool": "bash",
        "arguments": {"command": "echo once >> out"},
        "reason": "",
    }
    assert "echo once >> out" in asking.cli("inbox").stdout
    parked = log.path.read_bytes()
    assert asking.cli("resume", "last", "--json", expect=3).json["status"] == "waiting"
    assert log.path.read_bytes() == parked

    asking.cli("approve", question["id"][3:9], "--note", "fine")
    assert out(asking) == []
    asking.cli("resume", "last")
    log = asking.log()
    log.assert_clean_audit()
    assert (out(asking), log.ends) == (["once"], ["completed"])
    story = [
        e["type"]
        for e in log.events()
        if any(w in e["type"] for w in ("call", "/asked", "/decided", "result"))
    ]
    assert story == [
        "tool/call",
        "approval/asked",
        "approval/decided",
        "plugin:wakeline/call-started",
        "tool/result",
    ]
    assert log.data("approval/asked")[0]["arguments"] == log.data("tool/call")[0]["arguments"]
    (decided,) = log.data("approval/decided")
    by = decided["decidedBy"]
    assert (by["kind"], by["channel"], decided["note"]) == ("person", "cli", "fine")
    assert by["name"]


def test_of_two_questions_only_the_approved_one_runs_and_the_first_answer_wins(asking):
    asking.play([[appends("first"), appends("second")], "Done."], expect=3)
    first, second = questions(asking)
    asking.cli("approve", second)
    asking.cli("deny", first, "--note", "use the other")
    for again in (first, second):
        assert "already answered" in asking.cli("approve", again, expect=2).stderr
    asking.cli("resume", "last")
    assert out(asking) == ["second"]
    denied = asking.log().results[0]
    assert (denied.code, "use the other" in denied.text) == ("TOOL_REFUSED", True)


def test_a_call_waits_behind_an_earlier_question(asking):
    asking.play([[appends("a"), call("write", file_path="later", content="")], "Done."], expect=3)
    assert not (asking.workspace / "later").exists()
    asking.cli("approve", *questions(asking), "--resume")
    assert (asking.workspace / "later").exists()


def test_an_approval_covers_one_call_unless_it_is_for_the_session(asking):
    again = call("bash", command="echo a >> out", description="Again")
    asking.play([appends("a"), appends("a"), again, appends("b"), "Done."], expect=3)
    asking.cli("approve", *questions(asking), "--resume", expect=3)
    (standing,) = questions(asking)
    asking.cli("approve", standing, "--always", "--resume", expect=3)
    assert out(asking) == ["a", "a", "a"]
    _, person, rule = asking.log().data("approval/decided")
    assert person["forSession"] is True
    assert rule["decidedBy"] == {"kind": "rule", "name": f"session:{standing}"}


def test_a_host_that_waits_goes_on_as_soon_as_it_is_answered(asking):
    model = asking.script([appends("a"), "Done."])
    host = asking.spawn("run", "Go.", "-m", model, "--wait-for-approval")
    (question,) = until(lambda: questions(asking))
    racers = [asking.spawn(verb, question) for verb in ("approve", "deny")]
    codes = [racer.wait(20) for racer in racers]
    assert host.wait(20) == 0
    assert sorted(codes) == [0, 2]
    assert out(asking) == (["a"] if codes[0] == 0 else [])
    assert len(asking.log().events("approval/decided")) == 1


def test_a_kill_while_waiting_keeps_the_question_and_one_while_running_does_not_rerun(asking):
    slow = call("bash", command="echo once >> out; sleep 600")
    host = asking.spawn("run", "Go.", "-m", asking.script([slow, "Done."]), "--wait-for-approval")
    (question,) = until(lambda: questions(asking))
    host.kill()
    host.wait()
    host = asking.spawn("approve", question, "--resume")
    until(lambda: out(asking))
    host.kill()
    host.wait()
    asking.cli("resume", "last")
    assert (out(asking), asking.log().results[0].code) == (["once"], "TOOL_OUTCOME_UNKNOWN")


def test_an_approval_does_not_stretch_to_what_the_call_has_become(harness):
    harness.configure(gate_policies={"read": "ask"})
    harness.write(".env", "SECRET")
    harness.play([call("read", file_path="notes"), "Done."], expect=3)
    (harness.workspace / "notes").symlink_to(".env")
    harness.cli("approve", *questions(harness), "--resume")
    assert "now needs more" in harness.log().results[0].text


@pytest.mark.parametrize(
    ("flags", "rule", "ran"),
    [(["--gate", "deny"], "mode:deny", []), (["--allow", "bash"], "policy:bash", ["a"])],
)
def test_a_rule_settles_an_open_question_and_is_named(asking, flags, rule, ran):
    asking.play([appends("a"), "Done."], expect=3)
    asking.cli("resume", "last", *flags)
    assert asking.log().data("approval/decided")[0]["decidedBy"] == {"kind": "rule", "name": rule}
    assert out(asking) == ran


def test_a_refusal_gives_the_cause_and_the_remedy_and_flags_outlast_a_resume(harness):
    harness.role("narrow", tools=["read", "echo"], permissions={"approval_required": ["push"]})
    calls = [call("bash", command="echo a && touch b"), call("write", file_path="b", content="")]
    harness.play(["Hi.", calls, "Done."], "--role", "narrow")
    harness.cli("resume", "last", "More.")
    log = harness.log()
    refused, unknown = log.results
    assert "`touch` is not among echo" in refused.text
    assert "approval_required" in refused.text
    assert "no tool `write`" in unknown.text
    assert log.data("tool/call")[0]["rule"] == "role:execute"
    assert not (harness.workspace / "b").exists()


def test_grep_does_not_leak_a_protected_file(harness):
    harness.write(".env", "needle=1")
    harness.write("a.txt", "needle")
    assert (
        harness.play([call("grep", pattern="needle"), "Done."]).results[0].text == "a.txt:1:needle"
    )


def test_without_bubblewrap_it_says_so_once_and_asks_and_the_ci_recipe_and_demo_work(harness):
    tools = harness.root / "bin"
    tools.mkdir()
    for name in ("bash", "git", "python3"):
        (tools / name).symlink_to(shutil.which(name, path=harness.env["PATH"]))
    harness.env |= {"PATH": str(tools), "TMPDIR": str(harness.root)}
    harness.write_config({})
    model = harness.script(
        [[appends("a"), appends("b"), call("bash", command="git push")], "Done."]
    )
    parked = harness.cli("run", "Go.", "-m", model, expect=3)
    assert parked.stderr.count("bubblewrap is not installed") == 1
    assert (len(questions(harness)), out(harness)) == (3, [])

    harness.write(".wakeline/config.yaml", "test_command: make test")
    recipe = "--trust --sandbox danger-full-access --allow bash --gate deny --budget 5"
    harness.cli("run", "Go.", "-m", model, *recipe.split())
    assert out(harness) == ["a", "b"]
    assert harness.log().results[2].code == "TOOL_REFUSED"
    assert harness.cli("demo", "--json").json["tool_errors"] == 0


def test_a_bubblewrap_that_cannot_start_is_no_sandbox(harness):
    broken = harness.root / "bin" / "bwrap"
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho 'no user namespaces' >&2; exit 1")
    broken.chmod(0o755)
    harness.env["PATH"] = f"{broken.parent}:{harness.env['PATH']}"
    harness.write_config({})
    done = harness.cli("run", "Go.", "-m", harness.script([appends("a")]), expect=3)
    assert "no user namespaces" in done.stderr


def at_a_terminal(harness, script):
    arguments = ["run", "Go.", "-m", harness.script(script)]
    child = pexpect.spawn(
        COMMAND, arguments, cwd=harness.workspace, env=harness.env, encoding="utf-8"
    )
    harness.stack.callback(child.close, force=True)
    return child


def exit_code(child):
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus


def test_at_a_terminal_it_shows_the_command_or_the_diff_and_asks(harness):
    harness.configure(gate_policies={"bash": "ask", "edit": "ask"})
    path = harness.write("a.txt", "old\n")
    edit = call("edit", file_path="a.txt", old_string="old", new_string="new")
    child = at_a_terminal(harness, [appends("a"), edit, appends("b"), "Done."])
    child.expect(r"(?s)│ echo a >> out.*Allow\?")
    child.sendline("what?")
    child.expect(r"Allow\?")
    child.sendline("y")
    child.expect(r"(?s)-old.*\+new.*Allow\?")
    child.sendline("n keep it")
    child.expect(r"Allow\?")
    harness.cli("approve", *questions(harness))
    assert exit_code(child) == 0
    assert (out(harness), path.read_text()) == (["a", "b"], "old\n")
    decided = harness.log().data("approval/decided")
    assert [d["decidedBy"]["channel"] for d in decided] == ["terminal", "terminal", "cli"]
    assert decided[1]["note"] == "keep it"


@pytest.mark.parametrize(("key", "code", "left"), [("c", 130, 0), ("d", 3, 1)])
def test_at_a_question_ctrl_c_cancels_and_ctrl_d_parks(asking, key, code, left):
    child = at_a_terminal(asking, [appends("a")])
    child.expect(r"Allow\?")
    child.sendcontrol(key)
    assert exit_code(child) == code
    assert (len(questions(asking)), out(asking)) == (left, [])


def test_a_message_reaches_a_live_session_at_its_next_step(harness):
    script = [{"replies": [WAITS]}, {"when": "Use tabs.", "replies": ["Tabs it is."]}]
    host = harness.spawn("run", "Go.", "-m", harness.script(script))
    until((harness.workspace / "up").exists)
    harness.cli("message", "last", "Use tabs.")
    harness.write("go")
    assert host.communicate(timeout=20)[0] == b"Tabs it is.\n"
    assert harness.log().messages("user")[1]["source"]["channel"] == "cli"


def test_mail_that_a_crash_left_behind_lands_once(harness):
    log = harness.play(["One.", "Two.", "Never."])
    mailbox = Mailbox(log.path.parent)
    mail = Mail(message=v.UserMessage.of("Again.", Source("user")))
    junk = mailbox.post(mail).with_name("junk.json")
    junk.write_text("{")
    for _ in range(2):
        mailbox.post(mail)
        assert harness.cli("resume", "last", "--json").json["answer"] == "Two."
    assert mailbox.pending() == []


def test_cancel_stops_a_live_session_and_its_command(harness):
    host = harness.spawn("run", "Go.", "-m", harness.script([WAITS]))
    until((harness.workspace / "up").exists)
    assert harness.cli("cancel", "last", "--json").json["status"] == "cancelled"
    assert host.wait(20) == 130
    assert running_in(harness.workspace) == []
    assert harness.log().data("plugin:wakeline/cancel-requested")[0]["by"]["channel"] == "cli"


def test_cancel_closes_a_parked_session_and_leaves_an_idle_one_alone(asking):
    asking.play([appends("a"), "Done."], expect=3)
    asking.cli("cancel", "last")
    log = asking.log()
    assert (questions(asking), log.ends, log.results[0].code) == (
        [],
        ["aborted"],
        "TOOL_NOT_STARTED",
    )
    before = log.path.read_bytes()
    assert "nothing to cancel" in asking.cli("cancel", "last").stderr
    assert log.path.read_bytes() == before
    asking.cli("resume", "last")
    assert out(asking) == []


def test_allow_adds_up_over_resumes_until_it_is_withdrawn(harness):
    # A sandboxed command would run without being allowed.
    harness.write_config({"sandbox": "danger-full-access", "gate_mode": "deny"})
    harness.play(["Hi.", appends("a"), "Done.", appends("b"), "Done."], "--allow", "bash")
    harness.cli("resume", "last", "One.", "--allow", "push")
    harness.cli("resume", "last", "Two.", "--allow", "none")
    assert out(harness) == ["a"]


def test_a_file_tool_cannot_write_a_hook_wherever_git_keeps_them(harness):
    harness.git("init")
    harness.git("config", "core.hooksPath", "hooks")
    log = harness.play([call("write", file_path="hooks/pre-commit", content=""), "Done."])
    assert log.results[0].code == "TOOL_REFUSED"


def test_a_path_that_becomes_protected_during_the_snapshot_asks(harness, monkeypatch):
    before_call = Recorder.before_call

    async def linking(*arguments):
        (harness.workspace / "notes").symlink_to(".env")
        await before_call(*arguments)

    monkeypatch.setattr(Recorder, "before_call", linking)
    harness.play([call("write", file_path="notes", content="A=1")], expect=3)
    assert not (harness.workspace / ".env").exists()
