"""MCP servers in the conversation."""

import pytest

from support.harness import call, rule, until
from support.mcp import received, use_stub
from support.processes import running_in
from support.terminals import Terminal

pytestmark = pytest.mark.slow


def test_a_server_starts_while_the_user_types_and_the_session_takes_it_over(harness):
    use_stub(harness, "gated", policies={})
    script = [rule("Greet", call("mcp__stub__tick", times=50), "Done.")]
    term = Terminal(harness, "-m", harness.script(script))
    term.say("/mcp", then="stub: starting")
    (harness.root / "received.open").touch()
    until(lambda: received(harness, "prompts/list"))
    term.say("/help", then=r"/mcp__stub__greet who \[how]")
    assert harness.logs() == []
    term.say("/mcp__stub__greet Ann", then="cannot be undone")
    term.type("y\r")
    term.see(r"\d/50 ticking")
    term.type("\x1b")
    term.say("/mcp", then=r"stub: connected \(9 tools\)")
    assert len(received(harness, "initialize")) == 1
    term.say("/mcp restart stub", then="starting stub")
    until(lambda: len(received(harness, "initialize")) == 2)
    term.say("/clear", then="new session")
    term.leave()
    assert running_in(harness.workspace) == []
