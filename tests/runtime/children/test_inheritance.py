"""The limits that bind a child, and the questions that it asks under them."""

import signal

import pytest

from support.harness import call, until
from support.processes import running_in
from support.subagents import IDLE, child, configure, notices, parent, start, sub
from support.workflows import at, define, finish

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("verb", ["approve", "cancel"])
def test_a_grandchilds_question_shows_at_the_root_with_its_lineage(harness, verb):
    configure(harness, max_depth=2)
    harness.write(".env", "x=1")
    script = [
        child("b", call("read", file_path=".env"), "Read."),
        child("a", sub("b"), "Relayed."),
        parent(sub("a"), "Done."),
    ]
    root = harness.play(script, expect=3)
    (question,) = harness.cli("inbox", "--json").json
    assert (question["lineage"], question["root"]) == (["a", "b"], root.id)
    assert "a > b > read" in harness.cli("show", "last").stdout
    harness.cli("resume", "last", expect=3)
    harness.cli(
        *(["approve", question["id"], "--resume"] if verb == "approve" else ["cancel", "last"])
    )
    assert [log.status for log in harness.logs()] == [
        "completed" if verb == "approve" else "cancelled"
    ] * 3
    harness.log().assert_clean_audit()


def test_a_question_of_one_child_holds_up_no_other(harness):
    script = [child("a", call("read", file_path=".env")), child("b", {"delay": 0.3, "text": "B."})]
    log = harness.play([*script, parent([sub("a", True), sub("b", True)], *IDLE)], expect=3)
    assert [parts[-1] for parts in notices(log)] == ["B."]


def test_depth_and_count_limits_hold_and_cancelling_the_root_stops_all(harness):
    configure(harness, max_depth=2, max_active_subagents=2)
    spawn = [[sub(name, True) for name in "xyz"], call("bash", command="echo >> up; sleep 600")]
    host = start(harness, {"replies": spawn})
    until(
        lambda: (
            (harness.workspace / "up").exists() and len((harness.workspace / "up").read_text()) == 7
        )
    )
    host.send_signal(signal.SIGINT)
    assert host.wait(30) == 130
    assert [log.status for log in harness.logs()] == ["cancelled"] * 7
    assert running_in(harness.workspace) == []
    harness.log().assert_clean_audit()


def test_childrens_spend_counts_against_the_budget_also_when_one_is_resumed_alone(harness):
    configure(harness, prices={"script/*": {"input": 1, "output": 1}})
    costly = {"calls": [call("glob", pattern="*")], "usage": {"input": 1_000_000}}
    log = harness.play(
        [child("a", *[costly] * 5, "A."), parent(sub("a"), *IDLE)], "--budget", "2", expect=4
    )
    assert (log.summary.cost_usd, log.summary.tree_cost_usd) == (0, 2)
    harness.cli("resume", log.children()[0].id, "--budget", "99", expect=4)
    harness.cli("resume", log.id, expect=4)
    assert harness.log(log.id).summary.tree_cost_usd == 2


def test_an_ancestors_limits_bind_also_when_the_child_is_resumed_alone_on_another_model(harness):
    harness.role("strict", tools=["read"], permissions={"protected": ["*.vault"]})
    harness.role(
        "loose",
        tools=["read", "write", "bash"],
        permissions={"network": ["*"], "approval_required": ["push"]},
    )
    configure(harness, {"preset": "loose"})
    tries = [
        call("bash", command="git push"),
        call("bash", command="curl 127.0.0.1:1"),
        call("read", file_path="a.vault"),
    ]
    log = harness.play([child("a", tries, "No."), parent(sub("a"), "Done.")], "--role", "strict")
    (kid,) = log.children()
    harness.mock({"when": "Again.", "replies": [tries, "No."]})
    harness.cli("resume", kid.id, "Again.", "-m", "openai/m", "--allow", "push,network,protected")
    assert [made.code for made in harness.log(kid.id).calls()] == ["TOOL_REFUSED"] * 6

    script = [
        child("a", call("write", file_path="a", content=""), "No."),
        parent(sub("a"), "Done."),
    ]
    (kid,) = harness.play(script, "--sandbox", "read-only", "--gate", "deny").children()
    harness.cli("resume", kid.id, "Look.", "--sandbox", "danger-full-access", "--gate", "auto")
    assert harness.log(kid.id).data("terms")[-1]["gateMode"] == "deny"
    assert not (harness.workspace / "a").exists()


def test_limits_that_are_tightened_on_resume_reach_an_existing_child(harness):
    harness.role("strict", tools=["read"], permissions={"protected": ["*.vault"]})
    harness.write("a.vault", "SECRET")
    wake = call("message_subagent", name="a", message="Open it.")
    script = [
        child("a", "A."),
        {"when": "Open it.", "replies": [call("read", file_path="a.vault"), "No."]},
    ]
    harness.play([*script, parent(sub("a"), "Done.", wake, *IDLE)])
    harness.cli("resume", "last", "More.", "--role", "strict")
    assert harness.log().children()[0].calls("read")[0].code == "TOOL_REFUSED"


@pytest.mark.parametrize(("may_ask", "code"), [([], 0), (["execute"], 3)])
def test_a_list_of_programs_binds_every_descendant(harness, may_ask, code):
    configure(harness, max_depth=2)
    harness.role("narrow", tools=["echo"], permissions={"approval_required": may_ask})
    commands = [call("bash", command=line) for line in ("echo hi > said", "touch made")]
    script = [child("b", *commands, "Ran."), child("a", sub("b"), "Ok."), parent(sub("a"), "Done.")]
    harness.play(script, "--role", "narrow", expect=code)
    assert [path.name for path in harness.workspace.iterdir()] == ["said"]


@pytest.mark.parametrize("binds", [True, False])
def test_it_binds_the_tasks_of_a_workflow_unless_the_role_says_otherwise(harness, binds):
    permissions = {} if binds else {"programs_bind_workflows": False}
    harness.role("narrow", tools=["echo"], capabilities=["orchestrate"], permissions=permissions)
    task = {"type": "task", "role": "coder", "instruction": "Do.", "next": "own"}
    define(harness, {"do": task, "own": {"type": "code", "command": "touch users"}})
    script = [
        at("do", call("bash", command="touch made"), finish()),
        parent(call("start_workflow", workflow="flow", request="Job."), *IDLE),
    ]
    harness.play(script, "--role", "narrow")
    assert (harness.workspace / "made").exists() != binds and (harness.workspace / "users").exists()


def test_a_parent_and_a_child_that_wake_each_other_share_one_count_of_steps(harness):
    configure(harness)
    again = [call("message_subagent", name="a", message="Again."), "Sent."]
    script = [
        child("a", *["Seen."] * 40),
        parent(sub("a", background=True), "Sent.", *again * 40),
    ]
    log = harness.play(script, "--max-steps", "4", expect=4)
    assert "step limit of 4" in log.summary.detail and log.summary.steps <= 8
    steps = harness.cli("resume", "last", "--json", expect=4).json["steps"]
    assert log.summary.steps < steps <= log.summary.steps + 8
