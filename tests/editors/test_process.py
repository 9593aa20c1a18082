"""The installed command: its pipes, and its end."""

import asyncio
import json
import signal
import subprocess

import pytest

from support.editor import asynchronous, connected, launched
from support.harness import call, rule


@pytest.mark.slow
def test_it_says_what_it_is_for_if_no_editor_started_it(harness):
    ran = harness.cli("acp", stdin=subprocess.DEVNULL, expect=2)
    assert "editor's settings" in ran.stderr and ran.stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["closes the pipe", "sends SIGTERM"])
@asynchronous
async def test_when_the_editor_goes_the_work_stops_and_waits_for_the_next_prompt(harness, ending):
    command = call("bash", command="echo x >> count; sleep 50")
    script = [rule("Go.", {"calls": [command]}), rule("Go on.", "Resumed.")]
    async with launched(harness, "-m", harness.script(script)) as editor:
        turn = editor.start(session := await editor.new(), "Go.")
        await editor.until((harness.workspace / "count").exists)
        if ending == "sends SIGTERM":
            editor.process.send_signal(signal.SIGTERM)
        else:
            editor.process.stdin.close()
        assert (await editor.process.wait(), await editor.process.stderr.read()) == (0, b"")
    await asyncio.gather(turn, return_exceptions=True)
    assert harness.log().ends == ["suspended"]
    async with connected(harness, script) as editor:
        await editor.load(session)
        await asyncio.sleep(0.2)
        assert len(harness.log().events("turn/start")) == 1
        assert await editor.say(session, "Go on.") == "end_turn"
    assert (harness.workspace / "count").read_text() == "x\n"
    harness.log().assert_clean_audit()


@pytest.mark.slow
def test_only_the_protocol_reaches_stdout_and_bad_lines_do_not_end_it(harness):
    site = harness.root / "site"
    (info := site / "noisy-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: noisy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[wakeline.tools]\nnoisy = noisy:noisy\n")
    tool = 'def noisy() -> str:\n    """Prints."""\n    print("in a call")\n    return "ok"'
    (site / "noisy.py").write_text(f'import wakeline\nprint("on import")\n@wakeline.tool\n{tool}\n')
    harness.env["PYTHONPATH"] = str(site)
    harness.role("loud", tools=["noisy"], system_prompt="Be loud.")
    model = harness.script([{"calls": [call("noisy")]}, "Done.\u2028"])
    process = harness.spawn("acp", "-m", model, "--role", "loud", "--allow", "noisy")

    def request(method, **params):
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        process.stdin.write(json.dumps(message).encode() + b"\r\n")
        process.stdin.flush()
        answers = (one for one in map(json.loads, process.stdout) if one.get("id") == method)
        return next(answers, None) or pytest.fail(process.stderr.read().decode())

    process.stdin.write(b"not json\n\xff\n[]\n")
    assert request("initialize", protocolVersion=9)["result"]["protocolVersion"] == 1
    assert request("session/unknown")["error"]["code"] == -32601
    session = request("session/new", cwd=str(harness.workspace), mcpServers=[])["result"]
    prompt = [{"type": "text", "text": "Go. \ud800"}]
    answer = request("session/prompt", sessionId=session["sessionId"], prompt=prompt)
    assert answer["result"] == {"stopReason": "end_turn"}
    assert process.communicate(timeout=20) == (b"", b"on import\nin a call\n")
