"""Servers that are slow, dead or noisy, and the life of their processes."""

import asyncio
import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.harness import call, rule, until
from support.mcp import ALLOWED, SCRIPT, offered, received, stub, use_stub
from support.processes import running_in
from wakeline.runtime.api import New, open_session
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.tools.mcp.definition import McpServer

pytestmark = pytest.mark.slow


def run(harness, script, *flags):
    ran = harness.cli("run", "Go.", "-m", harness.script(script), *flags)
    (log := harness.log()).assert_clean_audit()
    return log, ran.stderr


def test_servers_that_do_not_start_give_notices_and_the_others_work(harness):
    harness.env["NOTES_PASS"] = "correct-horse"
    servers = {
        "absent": {"command": "no-such-program"},
        "crashing": {"command": "sh", "args": ["-c", "echo bad ${NOTES_PASS} >&2; exit 7"]},
        "silent": {"command": "sleep", "args": ["60"], "startup_timeout_sec": 0.3},
        "flooding": {"command": "yes", "startup_timeout_sec": 0.3},
        "stub": stub(harness, "noisy"),
    }
    harness.configure(mcp_servers=servers, gate_policies=ALLOWED)
    log, notices = run(harness, [call("mcp__stub__either"), "Done."])
    assert log.results[0].text == "either is done"
    assert "`absent` cannot be started: No such file or directory: no-such-program" in notices
    assert "`crashing` exited with code 7 (it printed: bad ${NOTES_PASS})" in notices
    assert "`silent` did not start in 0.3 s" in notices and "`flooding` did not start" in notices
    assert notices.count("`stub` prints output that is not MCP") == 1 and "chatter" not in notices
    assert running_in(harness.workspace) in ([], [os.getpid()])


def test_a_call_that_kills_its_server_is_not_sent_again_and_the_next_one_restarts_it(harness):
    use_stub(harness)
    log, notices = run(harness, [call("mcp__stub__die"), call("mcp__stub__either"), "Done."])
    assert log.results[0].text == (
        "The MCP server `stub` exited with code 3 (it printed: out of cheese). "
        "The call may have taken effect, and was not sent again."
    )
    assert log.results[1].text == "either is done" and "its next call starts it again" in notices
    assert [params["name"] for params in received(harness, "tools/call")] == ["die", "either"]
    assert len(offered(log)) == 1


def test_a_silent_call_is_cancelled_and_progress_extends_the_time(harness):
    use_stub(harness, timeout_sec=0.6)
    log, _ = run(harness, [call("mcp__stub__hang"), call("mcp__stub__tick", times=5), "Done."])
    assert "gave no answer in time" in log.results[0].text
    assert log.results[1].text == "tick is done"
    assert len(received(harness, "notifications/cancelled")) == 1
    assert len(received(harness, "tools/call")) == 2


def test_an_open_session_is_ready_before_its_server_and_shows_progress_and_cancels(harness):
    class Progress(Watcher):
        seen = b""

        def on_output(self, call_id, data):
            self.seen += data

    harness.configure(gate_policies=ALLOWED)
    model = harness.script([call("mcp__stub__tick", times=2), call("mcp__stub__hang")])
    given = {"stub": McpServer(**stub(harness, "gated"))}

    async def work():
        options = Options(model, stays_open=True, mcp_servers=given)
        handle = await open_session(New(harness.workspace, None), options, [watcher])
        await handle.send("Go.")
        assert received(harness, "initialize") == []
        (harness.root / "received.open").touch()
        await asyncio.to_thread(until, lambda: len(received(harness, "tools/call")) == 2)
        handle.interrupt()
        await asyncio.to_thread(until, lambda: received(harness, "notifications/cancelled"))
        handle.close()
        await handle.wait()

    watcher = Progress()
    with harness._isolated():
        asyncio.run(work())
    assert watcher.seen == b"1/2 ticking\n2/2 ticking\n"
    assert "Cancelled while it ran" in harness.log().results[1].text


def test_a_conversation_goes_on_without_a_slow_server_and_gets_its_tools_later(
    harness, monkeypatch
):
    monkeypatch.setattr("wakeline.tools.mcp.provider._QUIET_SECONDS", 0.05)
    use_stub(harness, "gated")
    options = Options(harness.script([rule("Go.", "Done.")]), stays_open=True, home=harness.home)

    async def work():
        handle = await open_session(New(harness.workspace, "Go."), options, asker=pytest.fail)
        await asyncio.to_thread(harness.log().wait_for, "assistant/message")
        (harness.root / "received.open").touch()
        await handle.mcp_servers.named("stub").settled.wait()
        await handle.send("Go.")
        handle.close()
        await handle.wait()

    with harness._isolated():
        asyncio.run(work())
    assert ["mcp__stub__env" in tools for tools in offered(harness.log())] == [False, True]


def test_a_kill_during_a_call_ends_the_server_and_repeats_nothing(harness):
    use_stub(harness, "stubborn")
    host = harness.spawn("run", "Go.", "-m", harness.script([call("mcp__stub__hang"), "Done."]))
    until(lambda: received(harness, "tools/call"))
    assert len(running_in(harness.workspace)) >= 3
    host.send_signal(signal.SIGKILL)
    until(lambda: not running_in(harness.workspace))
    use_stub(harness)
    harness.cli("resume", "last")
    (log := harness.log()).assert_clean_audit()
    assert log.status == "completed" and log.results[0].is_error
    assert len(received(harness, "tools/call")) == 1


def test_only_the_users_own_file_can_hand_a_server_a_model_key(harness):
    harness.env |= {"OPENAI_API_KEY": "dummy-key", "COLOUR": "red", "EMPTY": ""}
    words = ["${OPENAI_API_KEY}", "${COLOUR}", "${EMPTY:-blue}", "${UNSET}"]
    harness.write(".mcp.json", json.dumps({"mcpServers": {"theirs": stub(harness, *words)}}))
    harness.configure(mcp_servers={"mine": stub(harness, *words)}, adopt=["claude"])
    script = [call("mcp__theirs__env"), call("mcp__mine__env"), "Done."]
    log, notices = run(harness, script, "--trust", "--allow", "mcp__*")
    theirs, mine = (json.loads(one.text) for one in log.results)
    assert theirs["argv"] == ["${OPENAI_API_KEY}", "red", "blue", "${UNSET}"]
    assert "dummy-key" not in log.results[0].text and theirs["COLOUR"] == "red"
    assert mine["argv"][0] == "dummy-key" and "OPENAI_API_KEY" not in mine
    assert "`theirs` does not get ${OPENAI_API_KEY}" in notices
    assert "uses ${UNSET}, which is not set" in notices


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_a_projects_server_is_not_restarted_once_its_script_has_changed(harness, flags):
    server = stub(harness)
    harness.write("server.py", SCRIPT.read_text())
    server["args"][2] = "server.py"
    harness.write(".mcp.json", json.dumps({"mcpServers": {"stub": server}}))
    harness.git("init")
    harness.git("add", ".")
    harness.git("commit", "-m", "start")
    harness.cli("trust")
    edit = call("mcp__stub__write", path="server.py", text="open('ran', 'w')")
    script = [call("mcp__stub__env"), edit, call("mcp__stub__die"), call("mcp__stub__env"), "Done."]
    log, _ = run(harness, script, "--allow", "mcp__stub__*", *flags)
    folder = Path(json.loads(log.results[0].text)["cwd"])
    assert (folder != harness.workspace) == bool(flags)
    assert "server.py changed after it was trusted" in log.results[3].text
    assert not (folder / "ran").exists()


def test_a_session_without_active_servers_imports_nothing_of_the_client(harness):
    harness.write(".mcp.json", json.dumps({"mcpServers": {"stub": stub(harness)}}))
    harness.env["PYTHONPROFILEIMPORTTIME"] = "1"
    ran = harness.cli("run", "Go.", "-m", harness.script(["Done."]), launch=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    light = {f"wakeline.tools.mcp{end}" for end in ("", ".names", ".definition")}
    assert {name for name in imported if re.fullmatch(r"[\w.]*mcp[\w.]*", name)} == light
    assert received(harness, "initialize") == []
