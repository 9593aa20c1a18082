"""Real Claude Code and Codex, at a scripted model on loopback, call `wakeline mcp serve`."""

import pytest

from support.harness import COMMAND, call, rule
from support.peers import coding_cli, run_peer

pytestmark = pytest.mark.interop

TOKEN = "ghp_" + "Zq81xW4mPt7K" * 3
QUESTION = "How did we fix this last time?"


def run(harness, *command):
    done = run_peer(harness, *command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_another_agent_finds_an_earlier_fix(harness, name):
    harness.git("init")
    (other := harness.root / "other").mkdir()
    fix = [{"calls": [call("write", file_path="net.py", content="RETRIES = 7\n")]}, "Retry it."]
    earlier = harness.play(fix, prompt=f"Uploads fail with ECONNRESET for {TOKEN} today.")
    elsewhere = harness.play(["No idea."], prompt="ECONNRESET in another project.", cwd=other)
    calls = [
        call("mcp__wakeline__search_sessions", text="econnreset"),
        call("mcp__wakeline__show_session", session=earlier.id),
        call("mcp__wakeline__blame_file", path="net.py"),
        call("mcp__wakeline__show_session", session=elsewhere.id),
    ]
    script = [rule(QUESTION, *({"calls": [one]} for one in calls), "We added retries.")]
    mock = coding_cli(harness, name, script)
    run(harness, name, "mcp", "add", "wakeline", "--", COMMAND, "mcp", "serve")
    asking = (
        ["-p", QUESTION, "--allowedTools", "mcp__wakeline"]
        if name == "claude"
        else ["exec", "-c", "mcp_servers.wakeline.required=true", QUESTION]
    )
    assert "We added retries." in run(harness, name, *asking)
    sent = max((request.body.decode() for request in mock.requests), key=len)
    assert "prompt: Uploads fail with ECONNRESET for [secret] today." in sent
    assert "+RETRIES = 7" in sent and f"line 1: {earlier.id} [seq " in sent
    assert f"no session '{elsewhere.id}'" in sent
    assert TOKEN not in sent and "in another project" not in sent
