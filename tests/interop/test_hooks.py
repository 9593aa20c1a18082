"""Real Claude Code is the judge of what a hook is given, and real dsh of how it is logged."""

import json
import subprocess

import pytest

from support import subagents
from support.harness import call
from support.hooks import decides, for_project, inputs, on, prints, recording
from support.peers import Judge, coding_cli
from support.snapshots import bash, edit, read, write

pytestmark = pytest.mark.interop

POINTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure")
# Claude Code sends these too. They describe its own workings, and docs/reference/hooks.md says so.
NOT_GIVEN = {"prompt_id", "effort", "model", "context_window", "duration_ms"}
NOT_GIVEN |= {"background_tasks", "session_crons"}
DIFFERENT = {"session_id", "transcript_path", "tool_use_id", "agent_id", "agent_transcript_path"}
# These values of a response must be equal. The other keys of ours must be there, with our type.
EQUAL = ("type", "stdout", "stderr", "content", "structuredPatch", "filePath", "filenames")


def both_ways(folder):
    """Pairs of the same call, for Claude Code and for wakeline."""
    a, b = str(folder / "a.txt"), str(folder / "b.txt")
    say = {"command": "echo hi; echo there >&2", "description": "Say"}
    task = {"prompt": "Look.", "run_in_background": False}
    return [
        (call("Read", file_path=a), read("a.txt")),
        (call("Edit", file_path=a, old_string="one", new_string="1"), edit("a.txt", "one", "1")),
        (call("Write", file_path=b, content="new\n"), write("b.txt")),
        (call("Bash", timeout=5000, **say), call("bash", timeout_sec=5, **say)),
        (call("Bash", command="echo no; exit 3"), bash("echo no; exit 3")),
        (call("Glob", pattern="b.*"), call("glob", pattern="b.*")),
        (
            call("Grep", pattern="TWO", glob="*.txt", **{"-i": True}),
            call("grep", pattern="TWO", include="*.txt", ignore_case=True),
        ),
        (
            call("Agent", description="kid", subagent_type="general-purpose", **task),
            call("subagent", name="kid", template="general-purpose", **task),
        ),
    ]


def run_both(harness, pairs, **hooks):
    """Run the same settings file under each agent. Yields after each."""
    harness.git("init")
    subagents.configure(harness, {"id": "general-purpose"}, unsandboxed_hooks=[harness.workspace])
    for_project(harness, **hooks)
    theirs, ours = ([*calls, "Done."] for calls in zip(*pairs, strict=True))
    child = {"when": "Look.", "replies": ["Seen."]}
    coding_cli(harness, "claude", [child, {"when": "Go.", "replies": theirs}])
    harness.write("a.txt", "one\ntwo\n")
    tools = "Bash,Read,Edit,Write,Glob,Grep,Agent"
    command = ["claude", "-p", "Go.", "--allowedTools", tools, "--model", "sonnet"]
    place = {"cwd": harness.workspace, "env": harness.env}
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=60, **place)
    yield
    for path in (*harness.workspace.glob("*.txt"), *harness.root.glob("inputs.jsonl")):
        path.unlink()
    harness.write("a.txt", "one\ntwo\n")
    harness.play([subagents.child("kid", "Seen."), subagents.parent(*ours)])
    yield


def test_a_hook_gets_what_claude_code_gives_it(harness):
    keep = on(recording(harness), type="command")
    hooks = dict.fromkeys((*POINTS, "Stop", "SubagentStop"), keep)
    theirs, ours = [
        inputs(harness) for _ in run_both(harness, both_ways(harness.workspace), **hooks)
    ]
    assert len(theirs) == len(ours) == 20
    for real, given in zip(theirs, ours, strict=True):
        assert real.keys() - given.keys() <= NOT_GIVEN
        for key in real.keys() & given.keys() - DIFFERENT - {"tool_response"}:
            assert given[key] == real[key], (key, real)
        if real.get("tool_name") == "Grep":
            continue  # Without `output_mode`, Claude Code lists only the files.
        for key, value in given.get("tool_response", {}).items():
            expected = real["tool_response"][key]
            if key == "file":
                key, value, expected = "content", value["content"], expected["content"]
            assert value == expected if key in EQUAL else type(value) is type(expected), key


def test_the_same_answers_have_the_same_effect(harness):
    def typed(command, matcher=""):
        return on(command, matcher=matcher, type="command")

    def answer(command):
        """Claude Code wants the event named, and no nulls."""
        fields = json.loads(subprocess.check_output(command, shell=True))["hookSpecificOutput"]
        given = {key: value for key, value in fields.items() if value}
        return prints(hookSpecificOutput=given | {"hookEventName": "PreToolUse"})

    before = typed(answer(decides("allow", command="echo x > new.txt", timeout=9000)), "Bash")
    before += typed(answer(decides("deny", "No.")), "Write") + typed("exit 1", "Read|Edit")
    pairs = both_ways(harness.workspace)[:4]
    hooks = {"PreToolUse": before, "PostToolUse": typed("echo formatted >> a.txt", "Edit")}
    theirs, ours = [
        {path.name: path.read_text() for path in harness.workspace.glob("*.txt")}
        for _ in run_both(harness, pairs, **hooks)
    ]
    assert theirs == ours == {"a.txt": "1\ntwo\nformatted\n", "new.txt": "x\n"}


def test_dsh_resumes_a_log_with_hooks_of_each_kind(harness):
    before = on(decides("ask", command="echo rewritten"), matcher="Bash")
    hooks = {
        "SessionStart": on("echo From-a-hook."),
        "UserPromptSubmit": on("! grep -q hunter2 || exit 2"),
        "PreToolUse": before + on("./missing", matcher="Read"),
        "PostToolUse": on("touch formatted"),
        "Notification": on("true"),
        "Stop": on("grep -q 'active\":true' || exit 2"),
    }
    harness.configure(hooks=hooks)
    log = harness.play([read("a"), bash("echo old"), "Done.", "Done again."], expect=3)
    harness.cli("approve", log.summary.questions[0].id, "--resume")
    harness.cli("resume", log.id, "Use hunter2.", expect=1)
    assert {data["point"] for data in harness.log().data("hook/result")} == hooks.keys()
    body = Judge(harness).resume_twice(log.id).requests[-1].body
    assert b"From-a-hook." in body and b"rewritten" in body and b"hunter2" not in body
