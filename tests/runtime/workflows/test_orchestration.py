import json

import pytest

from support.harness import call, rule, until
from support.workers import install_stubs
from support.workflows import at, define, finish, path, repository

pytestmark = pytest.mark.slow

TASK = {"type": "task"}
START = call("start_workflow", workflow="flow", request="The job.")
ORCHESTRATION = {"list_runs", "run_status", "steer_run", "cancel_run"}


@pytest.fixture
def repo(harness):
    define(harness, {"do": TASK})
    return repository(harness)


def at_work(harness, type="request/header"):
    """The run, once its task has such an event."""

    def found():
        runs = (log for log in harness.logs() if log.summary.kind == "run")
        return next((r for r in runs if any(c.events(type) for c in r.children())), None)

    return until(found)


def tell(chat, line):
    chat.stdin.write(f"{line}\n".encode())
    chat.stdin.flush()


def test_a_chat_starts_a_run_steers_it_and_answers_its_outcome(repo):
    schema = {"type": "object", "required": ["colour"]}
    steer = call("steer_run", run_id="session-", note="Make it blue.")
    script = [
        rule(
            "Please", call("start_workflow", **START["arguments"], output_schema=schema), "Started."
        ),
        at("do", {"hang": True}),
        rule("Change", call("list_runs"), call("run_status", run_id="session-"), steer, "Steered."),
        rule(
            "orchestrating agent (not the operator):\n\nMake it blue.", finish({"colour": "blue"})
        ),
        rule('answer: {"colour":"blue"}', START, "It is blue."),
    ]
    chat = repo.spawn("chat", "-m", repo.script(script))
    tell(chat, "Please do it.")
    run = at_work(repo)
    tell(chat, "Change of plan.")
    assert chat.communicate(timeout=30)[0].endswith(b"It is blue.\n") and chat.returncode == 0
    log = repo.log()
    log.assert_call("list_runs", text=f"{run.id} (flow): running")
    log.assert_call("run_status", text="do (task): running")
    assert log.results[-1].is_error and "no tool `start_workflow`" in log.results[-1].text
    tools = [set(request.tools) for request in log.requests()]
    assert tools[0] - tools[-1] == {"start_workflow"} and tools[-1] >= ORCHESTRATION
    first = run.events()[0]["data"]
    assert first["parentRunId"] == first["thread"] == log.id and len(run.children()) == 1
    repo.cli("resume", "last")
    assert (
        len(repo.log().messages("subagent-settled")) == 1 and repo.log().ends == ["completed"] * 3
    )
    log.assert_clean_audit()


def test_only_its_own_conversation_reaches_a_run_even_after_a_kill(repo):
    chat = repo.spawn(
        "chat", "-m", repo.script([rule("Please", START, "Started."), at("do", {"hang": True})])
    )
    tell(chat, "Please do it.")
    run = at_work(repo)
    calls = [call(name, run_id=run.id) for name in ("run_status", "cancel_run")]
    script = [rule("Stop it", [call("list_runs"), *calls], "Tried."), at("do", {"hang": True})]
    repo.cli("chat", "-m", repo.script(script), input=b"Stop it.\n")
    assert [(r.is_error, run.id in r.text[-40:]) for r in repo.logs()[-1].results] == [
        (False, False),
        (True, False),
        (True, False),
    ]
    assert repo.log(run.id).status == "running"
    chat.kill()
    chat.wait()
    repo.cli("chat", run.summary.thread, input=b"Stop it.\n")
    own = repo.log(run.summary.thread)
    own.assert_call("cancel_run", text="cancelled")
    assert [log.status for log in repo.log(run.id).children()] == ["cancelled"]
    assert own.messages("subagent-settled") == []
    own.assert_clean_audit()


def test_an_outcome_reached_with_no_conversation_up_arrives_once(repo):
    define(repo, {"ask": {"type": "human", "question": "Well?"}})
    model = repo.script([rule("Please", START, "Started."), rule("was cancelled", "Pity.")])
    repo.cli("chat", "-m", model, input=b"Please do it.\n", expect=3)
    repo.cli("cancel", repo.log().children()[0].id)
    for _ in range(2):
        assert repo.cli("resume", "last", "--json").json["answer"] == "Pity."
    assert len(repo.log().messages("subagent-settled")) == 1


@pytest.mark.writable_root
def test_an_open_chat_hears_once_of_its_run_that_is_resumed_elsewhere(repo):
    define(repo, {"do": {"type": "code", "command": f"test -e {repo.workspace}/ready"}})
    heard = [rule("failed:", "Pity."), rule("finished.", "Good.")]
    chat = repo.spawn("chat", "-m", repo.script([rule("Please", START, "Started."), *heard]))
    tell(chat, "Please do it.")
    until(lambda: repo.logs() and repo.log().summary.answer == "Pity.")
    talk = repo.log()
    repo.write("ready", "")
    repo.cli("resume", talk.children()[0].id)
    until(lambda: repo.log(talk.id).summary.answer == "Good.")
    chat.communicate(timeout=30)
    repo.cli("resume", talk.id)
    assert len(repo.log(talk.id).messages("subagent-settled")) == 2
    repo.log(talk.id).assert_clean_audit()


def test_a_task_never_has_start_workflow_and_the_conversations_budget_binds_it(repo):
    define(repo, {"do": TASK | {"role": "assistant"}})
    dear = {"calls": [call("list_runs")], "usage": {"output": 600_000}}
    model = repo.script([rule("Please", START, "Started."), at("do", dear, finish())])
    repo.configure(run_budget_usd=100, prices={model: {"input": 0, "output": 1}})
    repo.cli("chat", "-m", model, "--budget", 0.5, input=b"Please do it.\n", expect=4)
    (run,) = repo.log().children()
    tools = set(run.children()[0].requests()[0].tools)
    assert run.status == "paused" and tools >= ORCHESTRATION and "start_workflow" not in tools


@pytest.mark.writable_root
def test_an_attempt_that_completes_regardless_is_discarded_but_paid_for(repo):
    wait = call("bash", command=f"until test -e {repo.root}/go; do sleep 0.02; done")
    script = [
        at("do", {"calls": [wait, finish("Stale.")], "usage": {"output": 1_000_000}}),
        rule("Steering from the operator (via cli):\n\nAgain.", finish("Fresh.")),
    ]
    repo.configure(prices={(model := repo.script(script)): {"input": 0, "output": 1}})
    host = repo.spawn("start", "flow", "Go.", "-m", model, "--json")
    run = at_work(repo, "tool/call")
    repo.cli("steer", run.id, "Again.")
    repo.write("../go")
    summary = json.loads(host.communicate(timeout=30)[0])
    assert (summary["answer"], summary["tree_cost_usd"], len(summary["children"])) == (
        "Fresh.",
        1,
        1,
    )
    repo.log().assert_order("steered", "node-attempt-discarded", "node-ended")
    assert "conflict" in repo.cli("steer", run.id, "Too late.", expect=2).stderr


def test_any_other_node_gives_a_conflict_and_cancel_stops_it(repo):
    define(repo, {"wait": {"type": "code", "command": "sleep 60"}})
    host = repo.spawn("start", "flow", "Go.")
    repo.log(timeout=20).wait_for("tool/call")
    assert "conflict" in repo.cli("steer", "last", "Hello.", expect=2).stderr
    repo.cli("cancel", "last")
    assert host.wait(20) == 130 and path(repo.log()) == []


def as_claude(harness, behaviour):
    install_stubs(harness, ["claude"])
    stub = harness.root / "bin/claude"
    stub.write_text(
        stub.read_text().replace(
            "\nexec(",
            f"\nemit(type='system', session_id='claude-session')\n{behaviour}\nsys.exit()\nexec(",
        )
    )
    harness.configure(gate_policies={"dispatch_worker": "auto"})
    harness.role("c", runtime="claude", tools=["read"], permissions={"network": ["example.org"]})


def test_a_chat_through_claude_resumes_its_session(repo):
    as_claude(repo, "finish(json.dumps([BRIEF, *sys.argv]))")
    repo.cli("chat", "--role", "c", input=b"First.\nSecond.\n")
    log = repo.log()
    first, second = (json.loads(end["answer"]) for end in log.data("worker-ended"))
    assert "--resume" not in first and second[second.index("--resume") + 1] == "claude-session"
    assert (
        "Second." in second[0]
        and "First." not in second[0]
        and json.loads(log.summary.answer) == second
    )
    assert first[first.index("--max-turns") + 1] == "60" and log.summary.cost_usd == 0.5
    assert (
        first.index("--disallowedTools") < first.index("WebSearch") < first.index("--allowedTools")
    )
    assert first[-2:] == ["WebFetch(domain:example.org)", "WebFetch(domain:*.example.org)"]


@pytest.mark.writable_root
def test_steering_interrupts_claude_and_resumes_its_session(repo):
    began = repo.root / "began"
    as_claude(
        repo, f"'--resume' in sys.argv or (Path('{began}').touch(), time.sleep(60)); finish(BRIEF)"
    )
    define(repo, {"do": TASK | {"role": "c"}})
    host = repo.spawn("start", "flow", "The job.", "--json")
    until(began.exists)
    repo.cli("steer", "last", "Make it blue.")
    answer = json.loads(host.communicate(timeout=30)[0])["answer"]
    assert "Make it blue." in answer and "The job." not in answer
    repo.log().assert_clean_audit()
