"""`usage`."""

import csv
import io

import pytest

from support import transcripts as t
from support.logs import HERE, assistant, row, stored, user
from wakeline.events.store import Store
from wakeline.events.vocabulary import OWN_PREFIX
from wakeline.replay.usage import report

HOUR = 3_600_000
CHILD = {"origin": "subagent", "delegationDepth": 1}


def used(output=10, **more):
    return {"inputTokens": 100, "outputTokens": output} | more


def reply(id, time=1, model="acme/m1", **usage):
    made = assistant(id, usage=used(**usage)) | {"time": time}
    provider, _, name = model.partition("/")
    made["data"]["message"]["source"] |= {"provider": provider, "model": name}
    return made


def own(name, time=1, **data):
    return row(OWN_PREFIX + name, {"version": 1} | data, ignorable=True, time=time)


def spent(harness, by="session"):
    found = report([Store(harness.home / "sessions")], by, home=harness.home)
    assert found.damage == []
    return {row.key: (row.requests, row.cost_usd) for row in found.rows}


def test_days_are_local_and_go_by_the_request(harness):
    harness.env["TZ"] = "XXX-5:30"
    stored(harness, [reply("a", 18 * HOUR, costUsd=1), reply("b", 19 * HOUR, costUsd=2)])

    def days(*flags):
        return [
            (r["key"], r["cost_usd"]) for r in harness.cli("usage", "--json", *flags).json["rows"]
        ]

    assert days() == [("1970-01-01", 1), ("1970-01-02", 2)]
    assert days("--since", "1970-01-02") == [("1970-01-02", 2)]
    assert days("--until", "1970-01-01") == [("1970-01-01", 1)]
    assert days("--dir", "/elsewhere") == []


def test_children_are_rolled_up_and_a_worktree_is_its_repository(harness):
    worktree = own("worktree", path="/wt", branch="b", repository="/repo", base="c")
    stored(harness, [worktree, reply("a", costUsd=1)], "top", cwd="/wt")
    stored(harness, [reply("b", costUsd=2)], "kid", parentSession="top", **CHILD)
    stored(harness, [reply("c", costUsd=4)], "grandkid", parentSession="kid", **CHILD)
    stored(harness, [reply("d", costUsd=8)], "ring", parentSession="ring", cwd="/repo", **CHILD)
    assert spent(harness) == {"top": (3, 7), "ring": (1, 8)}
    assert spent(harness, "project") == {"/repo": (4, 15)}


def test_a_fork_counts_only_what_it_added(harness):
    harness.play(["Hello."])
    source = harness.cli("show", "last", "--json").json
    fork = harness.cli("fork", "last", "--json").json
    total = harness.cli("usage", "--json").json["total"]
    assert (total["requests"], total["usage"]) == (1, source["usage"])
    harness.cli("resume", fork["id"], "More.", "-m", harness.script(["Hello.", "More."]))
    assert spent(harness) == {source["id"]: (1, 0), fork["id"]: (1, 0)}


def test_a_copied_request_counts_once(harness):
    chunk = {"type": "chunk", "chunk": {"type": "usage", "usage": used(costUsd=2)}}
    rows = [reply("a", costUsd=1), row("assistant/attempt", HERE | {"stream": [chunk]})]
    stored(harness, rows, "first", cwd="/original")
    stored(harness, rows, "first", cwd="/imported")
    stored(harness, [rows[0], reply("b", 5, costUsd=4)], "branch", createdAt=2)
    assert spent(harness) == {"first": (2, 3), "branch": (1, 4)}


def test_a_worker_counts_in_its_parent_alone(harness):
    facts = {"id": "w", "status": "COMPLETED", "evidence": "/e", "model": "acme/big"}
    stored(harness, [own("worker-ended", 9, usage=used(costUsd=3), session="cli", **facts)], "top")
    stored(harness, [reply("a", 5, costUsd=2), reply("by hand", 20, costUsd=7)], "cli")
    stored(harness, [reply("b", 6, costUsd=1)], "kid", parentSession="cli", **CHILD)
    assert spent(harness) == {"top": (1, 3), "cli": (1, 7)}
    assert spent(harness, "model") == {"acme/big": (1, 3), "acme/m1": (1, 7)}


def test_list_prices_and_unknown_ones(harness):
    cached = {"cacheReadTokens": 1000, "cacheWriteTokens": 10}
    routed = reply("c", model="openrouter/acme/m1")
    stored(harness, [reply("a", **cached), reply("b", model="acme/new"), routed])
    rates = {"input": 1e4, "output": 1e5, "cache_read": 1e3, "cache_write": 2e5}
    harness.configure(prices={"acme/m1": rates})
    assert spent(harness, "model") == {
        "acme/m1": (1, 5), "acme/new": (1, None), "openrouter/acme/m1": (1, 2),
    }  # fmt: skip
    table = harness.cli("usage").stdout
    assert "$7.00 + unknown" in table and "list-price estimates" in table and "acme/new" in table
    stored(harness, [assistant("no counts")])
    assert spent(harness) == {"s1": (1, None)}


def test_the_catalog_knows_the_provider_of_dsh(harness):
    ours, theirs = "deepseek/deepseek-flash", "deepseek-official/deepseek-flash"
    stored(harness, [reply("a", model=ours), reply("b", model=theirs)])
    found = spent(harness, "model")
    assert found[theirs] == found[ours] and found[ours][1] > 0


@pytest.mark.parametrize(
    ("covers", "later", "cost"), [(20, 0, 9), (19, 0, 4), (20, 1, 11), (30, 1, 9)]
)
def test_a_stated_cost_holds_for_what_it_covers(harness, covers, later, cost):
    harness.configure(prices={"acme/m1": {"input": 1e4, "output": 1e5}})
    rows = [reply("a"), own("stated-cost", 5, usd=9, outputTokens=covers), *[reply("c", 6)] * later]
    stored(harness, rows, "top")
    stored(harness, [reply("b")], "kid", parentSession="top", **CHILD)
    assert spent(harness) == {"top": (2 + later, cost)}


def test_csv_holds_no_formula(harness):
    stored(harness, [user('=HYPERLINK("x", "y")'), reply("a", costUsd=0.5)], "@cmd")
    text = harness.cli("usage", "--by", "session", "--csv").stdout
    (record,) = csv.DictReader(io.StringIO(text))
    assert (record["session"], record["title"]) == ("'@cmd", '\'=HYPERLINK("x", "y")')
    assert (record["input"], record["cost_usd"]) == ("100", "0.500000")
    assert harness.cli("usage", "--by", "session", "--format", "csv").stdout == text
    assert "one format" in harness.cli("usage", "--csv", "--json", expect=2).stderr


def test_counts_that_come_after_a_result_belong_to_its_reply(harness):
    harness.configure(prices={"openai/gpt-x": {"input": 1e4, "output": 1e5, "cache_read": 0}})
    t.saved(harness.home / "sessions/rollout.jsonl", t.rollout())
    assert spent(harness) == {t.CODEX_ID: (2, 6)}


@pytest.mark.parametrize("compacted", [False, True])
def test_a_claude_fork_does_not_pay_again_for_what_its_source_spent(harness, compacted):
    def total(usd, output):
        models = {"m": {"outputTokens": output}}
        return {"type": "cost-state", "totalCostUSD": usd, "modelUsage": models}

    harness.configure(prices={"anthropic/claude-x": {"input": 1e4, "output": 1e5, "cache_read": 0}})
    copied = [t.typed("Go."), t.answer("m1", "Gone.")]
    t.saved(harness.home / "sessions/source.jsonl", [*copied, total(9, 60)])
    later = {"timestamp": "2026-03-01T11:00:00.000Z"}
    if compacted:
        copied[1]["message"]["usage"] = {"input_tokens": 0, "output_tokens": 0}
        copied[0] = t.claude("system", subtype="compact_boundary", **later)
    rows = [*copied, t.typed("On.", **later), t.answer("m2", "Yes.", **later), total(12, 80)]
    fork = t.saved(harness.home / "sessions/fork.jsonl", [r | {"sessionId": "fork"} for r in rows])
    assert spent(harness) == {t.CLAUDE_ID: (1, 9), "fork": (1, 3)}
    assert not compacted or harness.log(str(fork)).summary.tree_cost_usd is None
