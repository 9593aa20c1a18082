"""The real acpx as the editor, and a reference MCP server as the editor's."""

import json
import shlex

import pytest

from support.editor import asynchronous, connected, words
from support.harness import COMMAND, call, rule, until
from support.mcp import real
from support.peers import Judge, run_peer
from support.processes import running_in

pytestmark = pytest.mark.interop


def acpx(harness, model, *arguments):
    agent = shlex.join([COMMAND, "acp", "-m", model])
    command = [
        real(harness, "acpx"),
        "--agent",
        agent,
        "--format",
        "json",
        "--ttl",
        "1",
        *arguments,
    ]
    done = run_peer(harness, *command)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


def updates(messages, kind):
    found = (one["params"]["update"] for one in messages if one.get("method") == "session/update")
    return [update for update in found if update["sessionUpdate"] == kind]


@pytest.mark.parametrize("answer", ["--approve-all", "--deny-all"])
def test_acpx_streams_a_turn_and_answers_its_question(harness, answer):
    harness.configure(gate_policies={"bash": "ask"})
    harness.mock([{"calls": [call("bash", command="echo hi > made.txt")]}, "That is all for now."])
    done, messages = acpx(harness, "anthropic/mock", answer, "exec", "Go.")
    assert messages[-1].get("result") == {"stopReason": "end_turn"}, done.stderr
    chunks = [one["content"]["text"] for one in updates(messages, "agent_message_chunk")]
    assert len(chunks) > 1 and "".join(chunks).endswith("That is all for now.")
    made, last = harness.workspace / "made.txt", updates(messages, "tool_call_update")[-1]
    if answer == "--approve-all":
        assert last["content"][-1] == {"type": "diff", "path": str(made), "newText": "hi\n"}
    assert (made.exists(), last["status"] == "completed") == (answer == "--approve-all",) * 2
    harness.log().assert_clean_audit()


def test_acpx_keeps_a_session_across_processes_and_dsh_resumes_it(harness):

    harness.mock([rule("First.", "One."), rule("Second.", "Two.")])
    for arguments in (["sessions", "new"], ["prompt", "First."], ["prompt", "Second."]):
        done, _ = acpx(harness, "deepseek/mock", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        until(lambda: not running_in(harness.workspace))
    [log] = harness.logs()
    assert (log.ends, log.summary.answer) == (["completed"] * 2, "Two.")
    Judge(harness).resume_twice(log.id)


@asynchronous
async def test_the_editors_servers_give_tools_and_commands(harness):
    program, env = real(harness, "mcp-server-everything"), [{"name": "COLOUR", "value": "${teal}"}]
    servers = [
        {"name": "from editor", "command": program, "args": ["stdio"], "env": env},
        {"name": "broken", "command": "", "args": [], "env": []},
    ]
    script = [{"calls": [call("mcp__from_editor__get-env")]}, "Done."]
    async with connected(harness, script) as editor:
        editor.buttons = ["allow"]
        assert await editor.say(await editor.new(servers=servers), "Go.") == "end_turn"
    assert '"COLOUR": "${teal}"' in words(editor.calls[0]) and len(editor.asked) == 1
    assert "skipped the editor's MCP server `broken`" in editor.text()
    offered = editor.of("available_commands_update")[-1]["availableCommands"]
    assert "mcp__from_editor__args-prompt" in [command["name"] for command in offered]
    assert not running_in(harness.workspace)
