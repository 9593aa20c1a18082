"""Histories that the real Claude Code writes, with the mock as its model."""

import json

import pytest

from support.harness import call, rule
from support.peers import coding_cli, run_peer
from wakeline.events.reader import Reader

pytestmark = pytest.mark.interop

MODEL = "claude-sonnet-4-5"
USAGE = {"input": 1000, "output": 200, "cache_read": 10_000, "cache_write": 4000}
EACH_USD = 0.024


def say(text="", **more):
    return {"text": text, "usage": USAGE} | more


def test_rewinds_forks_and_subagents_are_paid_for_once(harness):
    (harness.workspace / "a.txt").write_text("The letter A.\n")
    reads = [call("Read", file_path=str(harness.workspace / "a.txt")), call("Glob", pattern="*")]
    task = {"prompt": "KID counts.", "run_in_background": False}
    agent = call("Agent", description="kid", subagent_type="general-purpose", **task)
    script = [
        rule("ONE begins.", say(calls=reads, pace=0.05), say(calls=[agent]), say("First done.")),
        rule("KID counts.", say("There is one.")),
        rule("TWO in Perl.", say("Perl done.")),
        rule("THREE instead.", say("Third done.")),
        rule("FOUR aside.", say("Fourth done.")),
        rule("FIVE as a summary.", say("<summary>All was summed up.</summary>")),
        rule("SIX goes on.", say("Sixth done.")),
        rule("SEVEN in the source.", say("Seventh done.")),
    ]
    coding_cli(harness, "claude", script)
    harness.env["ANTHROPIC_API_KEY"] = "dummy"

    def claude(prompt, *flags):
        tools = ("--tools", "Read,Glob,Agent", "--allowedTools", "Read,Glob,Agent")
        words = ("-p", prompt, "--model", MODEL, "--output-format", "json", *flags, *tools)
        done = run_peer(harness, "claude", *words)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["session_id"]

    def context(id_):
        *_, last = Reader(harness.log(harness.cli("show", id_, "--json").json["path"]).path)
        return harness.cli("replay", id_, "--at", last.seq, "--json").stdout

    source = claude("ONE begins.", "--name", "my-name")
    (path,) = harness.home.parent.glob(f".claude/projects/*/{source}.jsonl")
    rows = map(json.loads, path.read_text().splitlines())
    *_, point = (row["uuid"] for row in rows if row["type"] == "assistant")
    claude("TWO in Perl.", "--resume", source)
    claude("THREE instead.", "--resume", source, "--resume-session-at", point)
    fork = claude("FOUR aside.", "--resume", source, "--fork-session")
    claude("/compact FIVE as a summary.", "--resume", fork)
    claude("SIX goes on.", "--resume", fork)

    shown = context(source)
    assert "First done." in shown and "Third done." in shown and "Perl" not in shown
    shown = context(fork)
    assert "All was summed up." in shown and "Sixth done." in shown and "ONE begins" not in shown
    assert harness.cli("show", source, "--json").json["title"] == "my-name"
    total = harness.cli("usage", "--all", "--json").json["total"]
    # The request for the summary has no row. Only the stated total has its cost.
    assert (total["requests"], total["cost_usd"]) == (8, pytest.approx(9 * EACH_USD))
    listed = {one["id"]: one for one in harness.cli("ls", "--all", "--json").json}
    for id_, requests in ((source, 6), (fork, 9)):  # A fork's total includes its source's.
        for summary in (listed[id_], harness.cli("show", id_, "--json").json):
            assert summary["tree_cost_usd"] == pytest.approx(requests * EACH_USD)
    assert listed[source]["steps"] == 5
    claude("SEVEN in the source.", "--resume", source)
    rows = harness.cli("usage", "--all", "--by", "session", "--json").json["rows"]
    assert {row["key"]: round(row["cost_usd"] / EACH_USD, 6) for row in rows} == {
        source: 7,
        fork: 3,
    }
