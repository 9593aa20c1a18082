"""Claude refuses thinking whose system prompt, tools or earlier messages have changed."""

import shutil
from pathlib import Path

import pytest

from support import subagents, workflows
from support.harness import call, rule
from support.wire import DONE, RawServer, delta, fails, says

CLAUDE = "anthropic/claude-sonnet-5-5"
LOOK = call("glob", pattern="*")
STUCK = Path(__file__).parents[3] / "fixtures" / "0.1.0-stuck"


def thinks(thought, then):
    return {"reasoning": thought} | ({"text": then} if isinstance(then, str) else {"calls": [then]})


def thoughts(request):
    blocks = (block for message in request.json["messages"] for block in message["content"])
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


def test_all_thinking_goes_back_while_nothing_changes(harness):
    log = harness.run("Go.", [thinks("A", LOOK), thinks("B", "One.")], model=CLAUDE)
    mock = harness.mock([rule("More.", thinks("C", LOOK), "Two.")])
    harness.drive("More.", session=log.id)
    assert [thoughts(request) for request in mock.requests] == [["A", "B"], ["A", "B", "C"]]
    assert mock.requests[0].json["thinking"] == {"type": "adaptive", "display": "summarized"}


def test_after_a_change_of_role(harness):
    harness.role("reader", system_prompt="Only read.", tools=["read"])
    log = harness.run("Go.", [thinks("Old", "One.")], model=CLAUDE)
    mock = harness.mock([rule("More.", thinks("New", LOOK), "Two."), rule("Last.", "Three.")])
    harness.drive("More.", session=log.id, role="reader")
    harness.drive("Last.", session=log.id)
    assert mock.faults() == []
    assert [thoughts(request) for request in mock.requests] == [[], ["New"], ["New"]]


def test_after_the_first_subagent(harness):
    subagents.configure(harness)
    harness.script([subagents.child("kid", "Found.")])
    mock = harness.mock([thinks("Old", subagents.sub("kid")), thinks("New", LOOK), "Done."])
    log = harness.drive("Go.", model=CLAUDE)
    assert (mock.faults(), log.status, len(log.requests())) == ([], "completed", 2)
    assert [thoughts(request) for request in mock.requests] == [[], [], ["New"]]


def test_after_a_compaction(harness):
    (harness.root / "cheap").write_text("- So far.")
    harness.configure(compact_at_tokens=6000, tiers={"cheap": f"script/{harness.root / 'cheap'}"})
    harness.write("big.txt", "A line of text.\n" * 200)
    steps = [thinks(f"T{n}", call("read", file_path="big.txt")) for n in range(20)]
    mock = harness.mock([rule("Go.", *steps)], strict=False)
    log = harness.drive("Go.", model=CLAUDE, max_steps=10)
    assert (mock.rejections, log.status, len(mock.requests)) == ([], "paused", 10)
    after = [request for request in mock.requests if b"So far." in request.body]
    assert thoughts(after[0]) == [] and any(map(thoughts, after))


def test_after_a_workflow_notice(harness):
    workflows.define(workflows.repository(harness), {"do": {"type": "task"}})
    start = call("start_workflow", workflow="flow", request="Check it.")
    script = [
        rule("Go.", thinks("Old", start), thinks("Older", "Started.")),
        workflows.at("do", {"delay": 0.5, "calls": [workflows.finish("All is well.")]}),
        rule("answer: All is well.", thinks("New", "It passed.")),
    ]
    mock = harness.mock(script)
    harness.cli("chat", "-m", CLAUDE, input=b"Go.\n")
    log = harness.logs()[0]
    assert len(log.requests()) == 2  # a turn that no person began has fewer tools
    assert (mock.faults(), log.summary.answer) == ([], "It passed.")


def test_thinking_that_is_refused_all_the_same_is_dropped_for_good(harness):
    log = harness.run("Go.", [thinks("Signed elsewhere", "One.")], model=CLAUDE)
    error = {"status": 400, "message": "Invalid `signature` in `thinking` block", "times": 1}
    mock = harness.mock([rule("More.", thinks("New", "Two.") | {"error": error}), rule("End", ".")])
    harness.drive("More.", session=log.id)
    harness.drive("End", session=log.id).assert_event("request-adapted", drop_reasoning=True)
    assert [thoughts(request) for request in mock.requests] == [["Signed elsewhere"], [], ["New"]]


def test_claude_through_openrouter(harness):
    harness.role("reader", system_prompt="Only read.", tools=["read"])
    detail = {"type": "reasoning.text", "text": "Hm.", "signature": "s", "index": 0}
    first = [delta(reasoning_details=[detail], content="One."), delta("stop"), DONE]
    server = harness.serve(RawServer(first, says("Two."), says("Three."), fails(400)))
    log = harness.drive("Go.", model="openrouter/anthropic/claude-sonnet-5.5")
    harness.drive("More.", session=log.id)
    harness.drive("Last.", session=log.id, role="reader")
    assert [b"reasoning_details" in r.body for r in server.requests] == [False, True, False]


@pytest.mark.parametrize("cause", ["thinking", "reads", "write"])
def test_a_session_that_the_first_release_left_stuck_goes_on(harness, cause):
    harness.role("reader", system_prompt="Only read.", tools=["read"])
    shutil.copytree(STUCK / cause, harness.root / cause)
    stuck = harness.log(str(harness.root / cause))
    assert stuck.status == "failed"
    fork = harness.cli("fork", stuck.path, "--cwd", harness.workspace).stdout.strip()
    mock = harness.mock([rule("Go on.", thinks("New", LOOK), "Unstuck.")])
    log = harness.drive("Go on.", session=fork)
    assert (mock.faults(), log.summary.answer) == ([], "Unstuck.")
    assert thoughts(mock.requests[-1])[-1] == "New"
