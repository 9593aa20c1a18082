import pytest

from support.asking import FIELDS, FORMAT, ask, propose
from support.harness import SANDBOX, call, rule
from support.snapshots import bash, project, write
from support.terminals import Terminal


@pytest.mark.slow
def test_plan_mode_holds_until_the_plan_is_approved(harness):
    project(harness)
    # Without a sandbox, a command asks in plan mode, while `write` is always refused.
    early = bash("touch early") if SANDBOX == "workspace-write" else write("early")
    script = [early, propose(), propose("# Better"), write("made"), "Built."]
    term = Terminal(harness, "-m", harness.script(script), columns=60)
    term.say("/plan", then="· plan mode$")
    term.say("/plan", then="plan mode is off")
    term.say("/plan Add a file", then=r"│ +2 Keep Vec<String>.\n(.*\n){2}Approve the plan\?")
    term.type("use fewer steps\r")
    term.see(r"│ Better\n(.*\n){2}Approve the plan\?")
    assert harness.git("status", "--short") == ""
    term.type("y\r")
    term.see("1 file changed")
    term.until(lambda: "plan mode" not in term.rows[-1])
    term.leave()
    log = harness.log()
    assert harness.git("status", "--short") == "?? made" and "fewer steps" in log.results[1].text
    assert [data["active"] for data in log.data("plan/mode")] == [True, False]
    harness.cli("rerun", log.id)


@pytest.mark.slow
def test_a_new_session_keeps_plan_mode_and_a_resumed_one_has_its_own(harness):
    project(harness)
    term = Terminal(harness, "--plan", "-m", harness.script([rule("Hi", "Hello.")]))
    term.say("Hi", then="Hello.")
    term.say("/plan", then="plan mode is off")
    first = harness.log().id
    term.say("/clear", then="new session")
    term.say("/plan", then="read-only until")
    term.say("/clear", then="new session")
    term.say("Hi", then="Hello.")
    term.say("/clear", then="new session")
    term.say("Hi", then="Hello.")
    assert harness.log().data("plan/mode") == [{"active": True}]
    term.say(f"/resume {first}", then="Hello.")
    term.until(lambda: "context" in term.rows[-1] and "plan mode" not in term.rows[-1])


def test_the_model_asks_with_options(harness):
    term = Terminal(harness, "-m", harness.script([ask(FORMAT, FIELDS), "Noted."]), columns=60)
    term.say("Export it", then=r"Which format\?\n +1. CSV.*spreadsheet\n +2. JSON")
    term.until(lambda: term.cursor_row == "Answer:")
    term.type("2\r")
    term.see(r"Which fields\?(.*\n){5}Answer:$")
    term.type("1,3\r")
    term.see("Noted.")
    assert term.bells == 1 and '"selected"' not in term.text
    answers = harness.log().results[0].value["answers"]
    assert [answer["selected"] for answer in answers] == [["JSON"], ["name", "city"]]


@pytest.mark.slow
def test_a_prefix_that_is_allowed_for_the_project_is_not_asked_again(harness):
    project(harness)
    harness.configure(gate_policies={"bash": "ask"})
    script = [bash("make check A=1"), bash("make check A=2"), "Checked.", bash("make check")]
    term = Terminal(harness, "-m", harness.script(script))
    term.say("Check", then=r"\[p\] always for `make check` in this project")
    term.until(lambda: term.cursor_row.startswith("Allow?"))
    term.type("p\r")
    term.see("Checked.")
    assert len(harness.log().events("approval/asked")) == 1
    term.say("/permissions", then=r"bash\(make check:\*\)")
    term.say("/permissions --remove bash(make check:*)", then="^removed")
    term.type("Again\r")
    term.until(lambda: term.cursor_row.startswith("Allow?"))


@pytest.mark.slow
def test_a_command_at_a_question_is_no_answer_and_ctrl_d_leaves_it_open(harness):
    harness.configure(gate_policies={"bash": "ask"})
    script = [ask(FORMAT), bash("make check"), "Checked."]
    term = Terminal(harness, "-m", harness.script(script), "Export it all")
    term.until(lambda: term.cursor_row == "Answer:")
    term.type("/context\r")
    term.see(r"Compaction starts at(.*\n)+Answer:$")
    term.type("\x04")
    assert term.exit_code() == 0 and harness.log().status == "waiting"

    term = Terminal(harness, "resume", "here")
    term.until(lambda: term.cursor_row == "Answer:")
    term.type("2\r")
    term.until(lambda: term.cursor_row.startswith("Allow?"))
    term.type("use ruff instead\r")
    term.see(r"only n takes a note\nAllow\?")
    term.type("n\r")
    term.see("Checked.")
    term.wait_until_idle()
    term.type("\x1b[A")
    term.until(lambda: term.cursor_row == "> use ruff instead")
    assert harness.log().results[0].value["answers"] == [{"id": "format", "selected": ["JSON"]}]


def test_what_clear_carries_over_does_not_reach_a_resumed_session(harness):
    project(harness)
    model = harness.script([rule("Hi", "Hello."), rule("Yo", "Hey.")])
    harness.cli("code", "-m", model, "--allow", "push", "--plan", input=b"Hi\n")
    wide = harness.log().id
    harness.cli("code", "-m", model, input=b"Hi\n")
    plain = harness.log().id
    result = harness.cli("code", wide, input=f"/clear\n/resume\nHm\n/resume {plain}\nYo\n".encode())
    assert "expected a number from 1 to 2, not `Hm`" in result.stderr
    log = harness.log(plain)
    assert log.summary.answer == "Hey." and not log.data("plan/mode")
    assert not any(event["data"].get("flags", {}).get("allow") for event in log.events())


@pytest.mark.slow
def test_entering_plan_mode_stops_a_job_without_a_turn_and_lasts_through_a_rewind(harness):
    project(harness)
    job = call("bash", command="sleep 60", run_in_background=True)
    term = Terminal(harness, "-m", harness.script([job, "Up."]))
    term.say("Serve", then="^Up.")
    term.say("/plan", then="^stopped the job(.*\n)+plan mode: read-only")
    source = harness.log().id
    term.say("/rewind", then="before which prompt")
    term.type("\r")
    term.see("Restore what")
    term.type("\r")
    term.until(lambda: term.cursor_row == "> Serve")
    assert harness.log(source).ends == ["completed"]
    assert harness.log().id != source and harness.log().data("plan/mode") == [{"active": True}]


def test_the_test_kit_does_not_plan_again_after_the_plan_was_approved(harness):
    harness.configure(gate_policies={"bash": "ask"})
    log = harness.run("Go", script=[propose(), bash("touch made"), "Done."], plan=True)
    assert harness.approve(harness.approve(log)).status == "completed"
    assert (harness.workspace / "made").exists()
