"""Rollouts that real Codex writes as it patches, forks, spawns, compacts and reverts."""

import pytest

from support.codex_server import app_server
from support.harness import call, rule
from support.peers import coding_cli
from support.rollouts import context, listed, paid

pytestmark = pytest.mark.interop

PATCH = """apply_patch <<'EOF'
*** Begin Patch
*** Update File: a.txt
*** Move to: b.txt
@@
-one
+two
*** End Patch
EOF"""


def reply(output, what):
    content = {"text": what} if isinstance(what, str) else {"calls": [what]}
    return content | {"usage": {"input": 100, "output": output}}


def said(name, output):
    return rule(f"Ask {name}.", reply(output, f"Answer {name}."))


@pytest.mark.parametrize("mode", ["legacy", "paginated"])
def test_every_request_counts_once_for_the_thread_that_made_it(harness, mode):
    harness.write("a.txt", "one\n")
    patch = call("exec_command", cmd=PATCH)
    spawn = call("multi_agent_v1__spawn_agent", message="Ask kid.", fork_context=True)
    script = [
        rule("Ask a.", reply(1, patch), reply(1, patch), reply(1, "Answer a.")),
        *(said(name, 1) for name in "bcd"),
        rule("Ask fork.", reply(10, spawn), reply(10, "Answer fork.")),
        rule("CHECKPOINT", reply(10, "In short.")),
        said("kid", 100),
        said("last", 1000),
    ]
    mock = coding_cli(harness, "codex", script)
    with app_server(harness) as codex:
        first = codex.thread("start", historyMode=mode)
        codex.say(first, "Ask a.")
        turn = codex.say(first, "Ask b.")
        fork = codex.thread("fork", threadId=first)
        codex.ask("thread/name/set", threadId=first, name="My name")
        for name in "cd":
            if mode == "paginated":
                codex.ask("thread/revert", threadId=first, beforeTurnId=turn)
            turn = codex.say(first, f"Ask {name}.")
        codex.say(fork, "Ask fork.")
        (kid,) = set(codex.ask("thread/loaded/list")["data"]) - {first, fork}
        codex.finish_turn(kid)
        codex.ask("thread/compact/start", threadId=fork)
        codex.finish_turn(fork)
        last = codex.thread("fork", threadId=fork)
        codex.say(last, "Ask last.")
        codex.ask("thread/archive", threadId=first)
    found = listed(harness)
    outputs = {id_: one["usage"]["output"] for id_, one in found.items()}
    assert outputs == {first: 6, fork: 30, kid: 100, last: 1000}
    assert paid(harness) == (len(mock.requests), 1136)
    for id_, one in found.items():
        assert harness.cli("show", id_, "--json").json == one
    one = found[first]
    assert (one["title"], one["tool_errors"]) == ("My name", 1)
    assert one["files_changed"] == ["a.txt", "b.txt"]
    kept = [name for name in "abcd" if f"Answer {name}." in context(one["path"])]
    assert kept == list("ad" if mode == "paginated" else "abcd")
    assert "In short." in context(found[last]["path"])
    findings = harness.cli("audit", "--all", "--json").json["findings"]
    assert [finding for finding in findings if finding["severity"] != "note"] == []
    harness.cli("import", "--all")
    assert harness.cli("usage", "--json").json["total"]["usage"]["output"] == 1136
    assert paid(harness) == (len(mock.requests), 1136)
