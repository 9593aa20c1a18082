"""Hooks at the start of a session, on a prompt, at a stop and while a person is awaited."""

import asyncio

import pytest

from support import workflows
from support.harness import rule, until
from support.hooks import decided, inputs, on, prints, recording, told
from support.snapshots import bash, write
from wakeline.runtime import api
from wakeline.runtime.hooks import lifecycle
from wakeline.runtime.setup.options import Options

pytestmark = pytest.mark.slow

NO_SECRETS = on("grep -q hunter2 && { echo A password. >&2; exit 2; } || echo Checked.")
UNTIL_OK = on("[ -e ok ] || { echo Make ok. >&2; exit 2; }")


def test_context_reaches_the_model_at_each_kind_of_start(harness):
    start = on(f"{recording(harness)}; echo On main.")
    extra = on(prints(hookSpecificOutput={"additionalContext": "Be brief."}, systemMessage="Hi!"))
    harness.configure(hooks={"SessionStart": start, "UserPromptSubmit": extra}, snapshots=False)
    mock = harness.mock(["One.", "Two.", "Three."])
    assert "says: Hi!" in harness.cli("run", "Go.", "-m", "openai/m").stderr
    body = mock.requests[0].body
    assert b"On main." in body and b"Be brief." in body and b"Hi!" not in body
    harness.cli("resume", "last", "More.")
    harness.cli("resume", harness.cli("fork", "last").stdout.strip(), "Again.")
    assert [row["source"] for row in inputs(harness)] == ["startup", "resume", "fork"]


def test_a_blocked_prompt_never_reaches_the_model(harness):
    harness.configure(hooks={"UserPromptSubmit": NO_SECRETS + on("echo Also.")}, snapshots=False)
    mock = harness.mock(["Fine."])
    ran = harness.cli("run", "Use hunter2.", "-m", "openai/m", expect=1)
    assert "a hook blocked the prompt: A password." in ran.stderr
    harness.cli("resume", "last", expect=1)
    assert not mock.requests
    harness.cli("resume", "last", "Use the vault.")
    assert b"hunter2" not in mock.requests[0].body and mock.requests[0].body.count(b"Also.") == 1
    assert harness.log().ends == ["blocked", "completed"]
    harness.log().assert_clean_audit()


def test_a_message_that_arrives_in_mid_turn_is_checked_too(harness):
    harness.configure(hooks={"UserPromptSubmit": NO_SECRETS})
    mock = harness.mock([bash("touch began; until [ -e go ]; do sleep 0.01; done"), "Done."])
    host = harness.spawn("run", "Go.", "-m", "openai/m")
    until((harness.workspace / "began").exists)
    for text in ("Use hunter2.", "Be quick."):
        harness.cli("message", "last", text)
    until(lambda: "Be quick." in str(harness.log().data("agent/inbox/spliced")))
    harness.write("go")
    assert host.wait(20) == 0
    assert b"Be quick." in mock.requests[1].body and b"hunter2" not in mock.requests[1].body


def test_context_is_given_again_after_a_compaction(harness):
    hooks = {"SessionStart": on("echo Remember-this.", matcher="compact")}
    (summary := harness.root / "summary.yaml").write_text("- What came before.")
    tiers = {"cheap": f"script/{summary}"}
    harness.configure(hooks=hooks, compact_at_tokens=8000, tiers=tiers, snapshots=False)
    mock = harness.mock([rule("Question", "Some words. " * 400)], strict=False)
    harness.cli("chat", "-m", "openai/m", input=b"Question.\n" * 10)
    log = harness.log()
    assert len(log.data("hook/result")) == len(log.data("compaction/end")) > 0
    assert (
        b"Remember-this." in mock.requests[-1].body
        and b"Remember-this." not in mock.requests[0].body
    )


def test_a_stop_hook_sends_the_agent_back_until_it_is_content(harness):
    harness.configure(hooks={"Stop": UNTIL_OK + on(recording(harness))})
    log = harness.play(["Done.", write("ok"), "Really done."])
    assert log.ends == ["completed"] and "Make ok." in told(log)
    assert [
        (row["stop_hook_active"], row["last_assistant_message"]) for row in inputs(harness)
    ] == [
        (False, "Done."),
        (True, "Really done."),
    ]


def test_a_stop_hook_gets_past_no_limit(harness):
    prices = {"openai/m": {"input": 1e6, "output": 1e6}}
    harness.configure(hooks={"Stop": UNTIL_OK}, snapshots=False, prices=prices)
    log = harness.play(["Done."] * 20)
    assert (log.summary.steps, log.ends) == (9, ["completed"])
    assert harness.play(["Done."] * 20, "--max-steps", 3, expect=4).summary.steps == 3
    harness.mock([{"text": "Done.", "usage": {"input": 1, "output": 1}}] * 20, strict=False)
    summary = harness.cli("run", "Go.", "-m", "openai/m", "--budget", 1, "--json", expect=4).json
    assert summary["steps"] == 1 and "budget" in summary["detail"]


def test_nothing_runs_again_after_a_park(harness):
    points = ("SessionStart", "UserPromptSubmit", "PreToolUse", "Notification")
    hooks = dict.fromkeys(points, on(recording(harness)))
    harness.configure(hooks=hooks, gate_policies={"bash": "ask"})
    harness.play([bash("touch a"), "Done."], expect=3)
    harness.cli("resume", "last", expect=3)
    harness.cli("approve", harness.log().summary.questions[0].id, "--resume")
    assert tuple(row["hook_event_name"] for row in inputs(harness)) == points
    assert inputs(harness)[-1]["message"] == "Wakeline needs your permission to use Bash"
    assert (harness.workspace / "a").exists()


def test_after_a_kill_only_the_hook_without_a_result_runs_again(harness):
    keep = recording(harness)
    slow_once = f"{keep}; [ -e began ] || {{ touch began; sleep 60; }}"
    harness.configure(
        hooks={"SessionStart": on(f"{keep}; echo Hi."), "UserPromptSubmit": on(slow_once)}
    )
    host = harness.spawn("run", "Go.", "-m", harness.script(["Done."]))
    until((harness.workspace / "began").exists)
    host.kill()
    host.wait()
    assert harness.cli("resume", "last", "--json").json["answer"] == "Done."
    points = [row["hook_event_name"] for row in inputs(harness)]
    assert points == ["SessionStart", "UserPromptSubmit", "UserPromptSubmit"]
    assert told(harness.log()).count("Hi.") == 1


def test_an_idle_conversation_notifies_once(harness, monkeypatch):
    monkeypatch.setattr(lifecycle, "IDLE_SECONDS", 0.01)
    harness.configure(hooks={"Notification": on(recording(harness), matcher="idle_prompt")})

    async def converse():
        options = Options(harness.script(["Done."]), stays_open=True)
        handle = await api.open_session(api.New(harness.workspace, "Go."), options)
        async with asyncio.timeout(20):
            while not decided(harness.log()):
                await asyncio.sleep(0.02)
        handle.close()
        await handle.wait()

    with harness._isolated():
        asyncio.run(converse())
    assert [row["notification_type"] for row in inputs(harness)] == ["idle_prompt"]
    assert harness.log().summary.status == "completed"
    harness.log().assert_clean_audit()


def test_a_workflows_task_is_held_to_the_hooks(harness):
    guard = on("! grep -q secret || exit 2", matcher="Write")
    hooks = {"Stop": UNTIL_OK, "PreToolUse": guard, "UserPromptSubmit": NO_SECRETS}
    workflows.repository(harness, hooks=hooks)
    workflows.define(harness, {"work": {"type": "task", "role": "coder", "instruction": "Do it."}})
    replies = [workflows.finish("Early."), write("secret"), write("ok"), workflows.finish("Late.")]
    log = workflows.start(harness, [workflows.at("work", *replies)])
    assert log.data("node-ended")[0]["output"] == "Late."
    task = harness.log(log.summary.children[0].id)
    assert [result.is_error for result in task.results] == [False, True, False, False]
    ran = harness.cli("start", "flow", "Use hunter2.", "-m", harness.script(["No."]), expect=1)
    assert "A password." in ran.stderr
