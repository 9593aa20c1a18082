"""Hooks before and after a call, and what they can and cannot do to the gate."""

import json
import signal

import pytest

from support import mcp, subagents
from support.editor import asynchronous, connected
from support.harness import call, until
from support.hooks import decided, decides, inputs, on, prints, recording, told
from support.server import Server
from support.snapshots import bash, edit, project, read, write

pytestmark = pytest.mark.slow

ASKS = {"gate_policies": {"bash": "ask"}}


def made(harness):
    return sorted(path.name for path in harness.workspace.iterdir() if path.is_file())


def test_a_guard_blocks_a_call_and_every_view_shows_that(harness):
    guard = "grep -q secret && { echo Not that one. >&2; exit 2; } || true"
    harness.configure(hooks={"PreToolUse": on(guard, matcher="Edit|Write")})
    script = harness.script([write("secret"), write("fine"), bash("touch secret2"), "Done."])
    shown = harness.cli("run", "Go.", "-m", script).stderr
    log = harness.log()
    assert made(harness) == ["fine", "secret2"]
    assert log.results[0].code == "TOOL_REFUSED" and "Not that one." in log.results[0].text
    assert decided(log) == [("PreToolUse", "deny"), ("PreToolUse", "pass")]
    assert log.data("tool/call")[0]["rule"] == "hook:deny"
    views = [["replay"], ["audit"], ["export", "--format", "html"]]
    assert "a hook blocked this call: Not that one." in shown
    page = Server(harness).http.get("/ui/transcript", params={"id": log.id}).text
    for text in [page, *(harness.cli(*view, "last").stdout for view in views)]:
        assert "blocked: Not that one." in text


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (on("./missing.sh"), "could not start"),
        (on("missing-program", args=["x"]), "could not start"),
        (on("sleep 60", timeout=0.1), "timed out after 0.1 s"),
        (on("kill -9 $$"), "killed by signal 9"),
        (on("""echo '{"decision": "block", "reason": "a "b""}'"""), "not one valid JSON"),
        (on(decides("maybe")), "unknown decision `maybe`"),
    ],
)
def test_a_guard_without_an_answer_refuses_the_call(harness, hook, cause):
    harness.configure(hooks={"PreToolUse": hook}, snapshots=False)
    (result,) = harness.play([write("a"), "Done."]).results
    assert (result.code, made(harness)) == ("TOOL_REFUSED", []) and cause in result.text
    assert "hook-failed" in harness.cli("audit", "last").stdout


def test_other_failures_are_shown_and_block_nothing(harness):
    hooks = {"PreToolUse": on("echo oops >&2; exit 1"), "PostToolUse": on("./missing.sh")}
    harness.configure(hooks=hooks)
    shown = harness.cli("run", "Go.", "-m", harness.script([write("a"), "Done."])).stderr
    assert made(harness) == ["a"] and not told(harness.log())
    assert "exited with 1: oops" in shown and "`./missing.sh` could not start" in shown


def test_rewritten_arguments_are_what_is_asked_about_logged_and_run(harness):
    rewrite = f"{recording(harness)}; {decides(command='touch new', timeout=5000, unknown=1)}"
    harness.configure(
        hooks={"PreToolUse": on(rewrite), "PostToolUse": on(recording(harness))}, **ASKS
    )
    harness.play([bash("touch old"), "Done."], expect=3)
    (question,) = harness.cli("inbox", "--json").json
    assert question["arguments"] == {"command": "touch new", "timeout_sec": 5}
    harness.cli("approve", question["id"], "--resume")
    log = harness.log()
    assert made(harness) == ["new"] and "touch new" in told(log)
    assert log.results[0].arguments == question["arguments"]
    (logged,) = log.data("tool/call")
    assert "touch old" in logged["arguments"] and "touch new" in logged["rewritten"]
    assert [row["tool_input"]["command"] for row in inputs(harness)] == ["touch old", "touch new"]
    findings = {
        f["code"]: f["message"] for f in harness.cli("audit", "last", "--json").json["findings"]
    }
    assert (
        findings["approval"].endswith("bash touch new") and "touch new" in findings["hook-rewrote"]
    )


@pytest.mark.parametrize(
    ("made_by_model", "hook", "settings", "rule"),
    [
        (
            write("a"),
            decides("allow", file_path="../out", content=""),
            {},
            "never:outside-workspace",
        ),
        (
            write("../out"),
            decides("allow", file_path="a", content=""),
            {},
            "never:outside-workspace",
        ),
        (write("a"), decides("allow"), {"gate_policies": {"write": "deny"}}, "policy:write"),
        (bash("touch a"), decides("allow"), ASKS | {"gate_mode": "deny"}, "mode:deny"),
        (write("a"), decides("ask"), {"gate_mode": "deny"}, "hook:ask"),
        (write("a"), decides(file_path=5), {}, "invalid"),
    ],
)
def test_no_hook_lifts_a_refusal(harness, made_by_model, hook, settings, rule):
    harness.configure(hooks={"PreToolUse": on(hook)}, snapshots=False, **settings)
    log = harness.play([made_by_model, "Done."])
    assert log.results[0].is_error and log.data("tool/call")[0]["rule"] == rule
    assert made(harness) == [] and not (harness.root / "out").exists()


@pytest.mark.parametrize(
    ("made_by_model", "hooks", "rule"),
    [
        (bash("touch a"), [decides("allow")], "hook:allow"),
        (bash("git push"), [decides("allow")], "role:push"),
        (write(".env"), [decides("allow")], "role:protected"),
        (bash("touch a"), [decides(command="touch b"), decides("allow")], "policy:bash"),
        (write("a"), [decides("allow"), decides("ask", "Sure?")], "hook:ask"),
    ],
)
def test_allow_settles_only_what_a_prefix_would(harness, made_by_model, hooks, rule):
    harness.configure(hooks={"PreToolUse": on(*hooks)}, snapshots=False, **ASKS)
    log = harness.play([made_by_model, "Done."], expect=0 if rule == "hook:allow" else 3)
    assert log.data("tool/call")[0]["rule"] == rule
    assert made(harness) == (["a"] if rule == "hook:allow" else [])


@asynchronous
async def test_an_editor_is_asked_about_the_rewritten_call_and_hears_of_a_blocked_prompt(harness):
    hooks = {"PreToolUse": on(decides(command="touch new"))}
    hooks["UserPromptSubmit"] = on("! grep -q hunter2 || { echo A password. >&2; exit 2; }")
    harness.configure(hooks=hooks, snapshots=False, **ASKS)
    async with connected(harness, [bash("touch old"), "Done."]) as editor:
        editor.buttons, session = ["allow"], await editor.new()
        assert await editor.say(session, "Use hunter2.") == "refusal"
        assert await editor.say(session, "Go.") == "end_turn"
    assert "touch new" in editor.asked[0]["title"] and "old" not in json.dumps(editor.asked)
    assert "A password." in editor.text() and made(harness) == ["new"]


def test_an_mcp_call_is_rewritten_before_its_server_gets_it(harness):
    new = [{"type": "text", "text": "new"}]
    hooks = {"PreToolUse": on(decides(content=new), matcher="mcp__stub__.*")}
    mcp.use_stub(harness, settings={"hooks": hooks | {"PostToolUse": on(recording(harness))}})
    harness.play([call("mcp__stub__answer", content=[]), "Done."])
    assert [sent["arguments"] for sent in mcp.received(harness, "tools/call")] == [{"content": new}]
    (given,) = inputs(harness)
    assert given["tool_name"] == "mcp__stub__answer" and given["tool_response"] == new


def test_matchers_and_conditions_choose_the_calls(harness):
    keep = recording(harness)
    groups = [*on(keep, matcher="Bash", **{"if": "Bash(git *)"}), *on(keep, matcher="^Gl|Rea")]
    groups += [*on(keep, matcher="Read, todo_write"), *on(keep, matcher="Writ")]
    harness.configure(hooks={"PreToolUse": groups}, snapshots=False)
    calls = [read("a"), call("glob", pattern="*"), call("grep", pattern="x"), write("b")]
    calls += [bash("true"), bash("cd . && git status"), call("todo_write", todos=[])]
    harness.play([{"calls": calls}, "Done."])
    assert [row["tool_name"] for row in inputs(harness)] == ["Read", "Glob", "Bash", "TodoWrite"]


def test_a_formatters_change_is_recorded_and_the_next_edit_works(harness):
    project(harness)
    formatter = "sed -i s/line/LINE/ app.txt; echo Too long. >&2; exit 2"
    harness.configure(hooks={"PostToolUse": on(formatter, matcher="Edit")})
    before = (harness.workspace / "app.txt").read_text()
    edits = [edit("app.txt", "line 1\n", "one\n"), edit("app.txt", "LINE 2\n", "two\n")]
    log = harness.play([read("app.txt"), *edits, "Done."])
    assert not any(result.is_error for result in log.results)
    assert "Too long." in told(log) and "hook changed app.txt" in told(log)
    assert (harness.workspace / "app.txt").read_text().startswith("one\ntwo\nLINE 3\n")
    assert {data["by"] for data in log.data("snapshot")} == {"call"}
    assert "PostToolUse hook" in harness.cli("blame", "app.txt", "--json").stdout
    replayed = harness.cli("replay", "last").stdout
    assert "changed by a hook: app.txt" in replayed and "+LINE 3" in replayed
    harness.cli("undo")
    assert (harness.workspace / "app.txt").read_text() == before


def test_continue_false_refuses_the_later_calls_and_pauses(harness):
    harness.configure(
        hooks={"PostToolUse": on(prints(stopReason="Enough.", **{"continue": False}))}
    )
    log = harness.play([{"calls": [write("a"), write("b")]}, "Done."], expect=4)
    assert made(harness) == ["a"] and "Enough." in log.summary.detail
    assert harness.cli("resume", "last", "--json").json["answer"] == "Done."


def test_a_kill_during_a_hook_keeps_the_result_and_the_hooks_change(harness):
    project(harness)
    harness.configure(hooks={"PostToolUse": on("echo ran >> count; sleep 60")})
    host = harness.spawn("run", "Go.", "-m", harness.script([write("a"), "Done."]))
    until((harness.workspace / "count").exists)
    host.send_signal(signal.SIGKILL)
    host.wait()
    assert harness.cli("resume", "last", "--json").json["answer"] == "Done."
    assert not harness.log().results[0].is_error
    assert (harness.workspace / "count").read_text() == "ran\n"
    harness.cli("undo")
    assert made(harness) == [".gitignore", "app.txt"]


def test_an_interruption_stops_the_hook_and_the_call_never_starts(harness):
    harness.configure(hooks={"PreToolUse": on("touch began; sleep 60")})
    host = harness.spawn("run", "Go.", "-m", harness.script([write("a"), "Done."]))
    until((harness.workspace / "began").exists)
    assert len(harness.log().data("hook/invoked")) == 1  # It was on disk before it ran.
    host.send_signal(signal.SIGINT)
    assert host.wait(20) == 130
    log = harness.log()
    assert log.results[0].code == "TOOL_NOT_STARTED" and made(harness) == ["began"]
    assert log.data("hook/result")[0]["error"] == "was cancelled"


def test_a_subagents_calls_pass_the_hooks_too(harness):
    keep = on(recording(harness))
    guard = on(f"{recording(harness)}; exit 2", matcher="Write")
    points = ("SessionStart", "UserPromptSubmit", "Stop", "SubagentStop")
    subagents.configure(harness, hooks=dict.fromkeys(points, keep) | {"PreToolUse": guard})
    script = [
        subagents.child("kid", write("a"), "No."),
        subagents.parent(subagents.sub("kid"), "Done."),
    ]
    log = harness.play(script)
    rows = [(row["hook_event_name"], row.get("agent_type")) for row in inputs(harness)]
    assert rows == [
        *[(point, None) for point in points[:2]],
        *[("PreToolUse", "t"), ("SubagentStop", "t"), ("Stop", None)],
    ]
    assert {row["session_id"] for row in inputs(harness)} == {log.id} and made(harness) == []


@pytest.mark.parametrize("flags", [(), ("--live-tools",)])
def test_a_rerun_runs_no_hook(harness, flags):
    project(harness)
    keep = recording(harness)
    once = f"grep -q 'active\":true' || {prints(decision='block', reason='More.')}"
    before = [*on(decides(command="echo new"), matcher="Bash"), *on("exit 2", matcher="Write")]
    hooks = {"SessionStart": on(f"{keep}; echo Hello."), "PreToolUse": [*before, *on(keep)]}
    harness.configure(hooks=hooks | {"Stop": on(once)})
    log = harness.play([bash("echo old"), write("a"), "Done.", "Done again."])
    assert [result.text[:7] for result in log.results] == ["new", "Refused"]
    seen = json.dumps(inputs(harness))
    harness.cli("rerun", "last", *flags)
    assert json.dumps(inputs(harness)) == seen


@pytest.mark.slow
@pytest.mark.parametrize(
    "guards",
    [
        on(f"echo checking; {decides('deny')}"),
        on("exit 2", **{"async": True}) + on("exit 2"),
        on(decides(command="touch made", timeout=-(10**400))),
    ],
    ids=["noise", "async twin", "huge time-out"],
)
def test_an_odd_guard_does_not_let_the_call_through(harness, guards):
    harness.configure(hooks={"PreToolUse": guards})
    assert harness.play([bash("touch made"), "Done."]).results[0].is_error
    assert not (harness.workspace / "made").exists()
