"""Plan mode keeps a session read-only until a person approves its plan."""

import asyncio

import pytest

import wakeline
from support import subagents
from support.asking import offered, open_question, propose
from support.harness import call, needs_sandbox, rule
from support.snapshots import bash, project, read, write
from support.subagents import IDLE, child, parent, sub
from support.workers import dispatch, install_stubs
from support.workflows import define
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.runtime.api import New, open_session
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.runtime.setup.options import Options
from wakeline.runtime.snapshots.recorder import Recorder


def files(harness):
    return sorted(path.name for path in harness.workspace.iterdir() if path.name != ".git")


def modes(log):
    return [data["active"] for data in log.data("plan/mode")]


def notices(log):
    return [message["source"]["summary"] for message in log.messages("plan-mode")]


def converse(harness, script, act, asker=None, **options):
    """Run `act(handle, until)` beside a conversation's first turn, and return the log."""

    async def nobody(*_):
        return None

    async def run():
        chosen = Options(harness.script(script), stays_open=True, wait_for_approval=True, **options)
        handle = await open_session(New(harness.workspace, "Go."), chosen, asker=asker or nobody)
        hosting = asyncio.create_task(handle.wait())

        async def until(condition):
            while not condition():
                await asyncio.sleep(0.005)

        async with asyncio.timeout(20):
            await act(handle, until)
            handle.close()
            return await hosting

    with harness._isolated():
        log = harness.log(asyncio.run(run()).path)
    log.assert_clean_audit()
    return log


@needs_sandbox
def test_nothing_changes_until_the_plan_is_approved_across_restarts(harness):
    project(harness)
    harness.configure(writable_paths=[str(extra := harness.root / "extra")])
    extra.mkdir()
    tries = [write("a"), bash(f"touch b {extra}/c; git branch d; touch /tmp/e && echo scratch")]
    script = [
        tries,
        propose("# First"),
        write("a"),
        propose(),
        [write("a"), bash("touch b")],
        "Ok.",
    ]
    log = harness.play(script, "--plan", "--allow", "write,bash", "--gate", "auto", expect=3)
    refused, command = log.results
    assert refused.is_error and "plan mode" in refused.text
    assert "scratch" in command.text and "hint: in plan mode" in command.text
    assert open_question(harness)["kind"] == "plan"
    listed = harness.cli("inbox")
    assert "    # First" in listed.stdout
    assert (listed.stdout + listed.stderr).count("answer with:") == 1

    harness.cli("deny", open_question(harness)["id"], "--note", "Say more.", "--resume", expect=3)
    harness.log().assert_call("exit_plan_mode", error=True, text="They said: Say more.")
    assert (files(harness), list(extra.iterdir())) == ([".gitignore", "app.txt"], [])
    assert harness.git("branch", "--list", "d") == ""

    harness.cli("approve", open_question(harness)["id"], "--note", "Be quick.", "--resume")
    log = harness.log()
    assert files(harness) == [".gitignore", "a", "app.txt", "b"]
    assert "Be quick." in log.results[-3].text
    assert (modes(log), notices(log)) == ([True, False], ["plan mode is on", "plan mode is off"])
    assert len(offered(log)) == 1
    log.assert_clean_audit()


@needs_sandbox
@pytest.mark.slow
def test_a_rerun_repeats_plan_mode_and_asks_nobody(harness):
    project(harness)
    script = [[write("a"), bash("touch b 2>/dev/null")], propose(), write("a"), "Done."]
    harness.play(script, "--plan", expect=3)
    harness.cli("approve", open_question(harness)["id"], "--resume")
    harness.log().assert_rerun()
    harness.log().assert_rerun(live_tools=True)


@pytest.mark.no_sandbox
@pytest.mark.parametrize("gate", ["ask", "deny", "auto"])
def test_without_a_sandbox_only_a_command_that_is_proven_to_read_runs_unasked(harness, gate):
    script = [bash("ls | wc -l"), bash("touch made"), "Done."]
    log = harness.play(script, "--plan", "--gate", gate, expect=3 if gate == "ask" else 0)
    assert not log.results[0].is_error and files(harness) == []
    if gate == "ask":
        question = open_question(harness)
        assert "plan mode" in question["reason"] and "prefixes" not in question
        harness.cli("approve", question["id"], "--resume")
        assert files(harness) == ["made"]
    else:
        assert "plan mode" in log.results[1].text


def test_workers_workflows_memory_and_pushes_are_refused_although_they_are_allowed(harness):
    install_stubs(harness)
    harness.configure(workers={"enabled": True})
    harness.role("wide", extends="coder", capabilities=["orchestrate", "memory"])
    changing = [
        dispatch("finish('x')"),
        call("start_workflow", workflow="fix", request="Fix it."),
        call("steer_run", run_id="x", note="Go on."),
        call("remember", scope="project", text="A fact."),
        bash("git push"),
        bash("npm publish"),
    ]
    harmless = [call("recall", query="fact"), call("list_runs"), call("todo_write", todos=[])]
    flags = ("--plan", "--role", "wide", "--allow", "dispatch_worker,push,deploy")
    log = harness.play([changing, harmless, "Done."], *flags)
    rules = [data["rule"] for data in log.data("tool/call")]
    assert rules[:6] == ["plan:read-only"] * 6
    assert [result.is_error for result in log.results] == [True] * 6 + [False] * 3


def test_a_custom_tool_runs_only_if_it_declares_that_it_reads(harness):
    @wakeline.tool(effect="workspace", name="job_kill")
    def scribble(context: wakeline.ToolContext) -> str:
        return str((context.cwd / "made").touch())

    @wakeline.tool(effect="read")
    def peek() -> str:
        return "seen"

    script = [[call("job_kill"), call("peek")], "Done."]
    log = harness.run("Go.", script, tools=[scribble, peek], allow=["job_kill"], plan=True)
    assert [result.is_error for result in log.results] == [True, False]
    assert files(harness) == []


def test_a_subagent_follows_its_root_even_when_it_is_resumed_alone(harness):
    subagents.configure(harness)
    again = rule("Again.", write("a"), "Tried.", session="You are the subagent")
    script = [child("a", write("a"), "Could not."), again, parent(sub("a"), propose(), "Done.")]
    (helper,) = harness.play(script, "--plan", expect=3).children()
    assert "exit_plan_mode" not in offered(helper)[0] and notices(helper) == ["plan mode is on"]
    harness.cli("resume", helper.id, "Again.")
    assert files(harness) == []
    harness.cli("approve", open_question(harness)["id"], "--resume")
    harness.cli("resume", helper.id, "Again.")
    assert files(harness) == ["a"]


@needs_sandbox
def test_entering_during_a_turn_stops_jobs_and_binds_the_kept_sandbox_and_a_child(harness):
    subagents.configure(harness)
    job = call("bash", command="touch job; sleep 60", run_in_background=True)

    def waits(name):
        return bash(f"touch {name}; until [ -e go ]; do sleep 0.01; done")

    script = [
        child("a", [waits("child"), bash("touch late-child")], "Tried."),
        parent([sub("a", True), job], [waits("root"), bash("touch late")], *IDLE),
    ]

    async def act(handle, until):
        await until(lambda: files(harness) == ["child", "job", "root"])
        await handle.set_plan_mode(True)
        assert handle.session.state.plan.active and not handle.session.state.jobs.open
        harness.write("go")

    log = converse(harness, script, act)
    assert files(harness) == ["child", "go", "job", "root"]
    assert "plan mode began" in log.data("job/settled")[0]["detail"]
    assert "Read-only file system" in log.calls("bash", command="touch late")[0].text
    assert "exit_plan_mode" in offered(log)[0] and modes(log.children()[0]) == [True]


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize(
    "last", [{"type": "git", "action": "commit"}, {"type": "code", "command": "touch b"}]
)
def test_an_earlier_run_that_works_in_place_can_change_nothing_more(harness, last):
    project(harness)
    harness.role("wide", extends="coder", capabilities=["orchestrate"])
    first = {"type": "code", "command": "touch a", "next": "ask"}
    ask = {"type": "human", "question": "Go on?", "next": "last"}
    define(harness, {"first": first, "ask": ask, "last": last}, conversation=True)
    script = [call("start_workflow", workflow="flow", request="Do it."), *IDLE]
    root = harness.play(script, "--role", "wide", expect=3)
    harness.cli("approve", open_question(harness)["id"])
    harness.cli("resume", root.id, "--plan")
    assert harness.log(root.id).children()[0].status == "failed"
    assert harness.git("status", "--short") == "?? a"


def test_a_call_that_was_judged_just_before_plan_mode_began_is_judged_again(harness, monkeypatch):
    before_call, handles = Recorder.before_call, []

    async def switching(*arguments):
        await handles[0].set_plan_mode(True)
        await before_call(*arguments)

    async def act(handle, _):
        handles.append(handle)

    monkeypatch.setattr(Recorder, "before_call", switching)
    log = converse(harness, [bash("touch made"), "Done."], act, flags=v.Flags(gate_mode="deny"))
    assert files(harness) == [] and len(log.results) == 1


def test_switching_off_withdraws_an_open_plan(harness):
    async def act(handle, until):
        await until(lambda: handle.session.state.approvals.open)
        await handle.set_plan_mode(False)

    log = converse(harness, [propose(), write("a"), "Done."], act, plan=True)
    assert "Plan mode is off" in log.results[0].text and files(harness) == ["a"]


def test_an_approval_for_the_session_never_approves_a_later_plan(harness):
    asked = []

    async def asker(question, _):
        asked.append(question.id)
        return Answer(True, person("terminal"), for_session=True)

    async def act(handle, until):
        await until(lambda: not handle.is_busy)
        await handle.set_plan_mode(True)
        handle.session.enqueue(v.UserMessage.of("More.", Source("user")), "next-turn")

    converse(harness, [propose(), "Done.", propose(), "Done."], act, asker, plan=True)
    assert len(asked) == 2


def test_a_resume_enters_plan_mode_and_holds_back_a_write_that_was_approved(harness):
    harness.configure(gate_policies={"write": "ask"})
    log = harness.play([write("a"), "Done.", write("b"), "Done."], expect=3)
    assert not offered(log)[0] & {"exit_plan_mode", "ask_user_question"}
    harness.cli("approve", open_question(harness)["id"])
    assert "plan mode" in harness.cli("resume", "last", "--plan").stderr
    fork = harness.cli("fork", "last", "--json").json["id"]
    harness.cli("resume", fork, "More.", "--allow", "write")
    assert files(harness) == []
    assert [result.is_error for result in harness.log(fork).results] == [True, True]


def test_plan_mode_is_logged_for_a_session_that_has_nothing_to_do(harness):
    harness.play(["Done."])
    harness.cli("resume", "last", "--plan")
    assert modes(harness.log()) == [True]
    harness.log().assert_clean_audit()


def test_the_notice_comes_again_after_compaction(harness):
    harness.write("big", "word " * 700)

    async def act(handle, until):
        await until(lambda: not handle.is_busy)
        assert await handle.compact()
        handle.session.enqueue(v.UserMessage.of("More.", Source("user")), "next-turn")

    log = converse(harness, [read("big"), *IDLE], act, plan=True)
    assert notices(log) == ["plan mode is on"] * 2


def test_what_plan_mode_cannot_bind_is_refused_at_the_start(harness):
    harness.role("other", extends="coder", runtime="claude")
    ran = harness.cli("run", "Go.", "--plan", "--role", "other", expect=2)
    assert "Claude Code" in ran.stderr and harness.logs() == []
    define(harness, {"ask": {"type": "human", "question": "Go?"}})
    harness.cli("start", "flow", "Do it.", expect=3)
    assert (
        "a workflow run has no plan mode"
        in harness.cli("resume", "last", "--plan", expect=2).stderr
    )
