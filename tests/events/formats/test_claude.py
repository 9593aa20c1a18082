"""Claude Code's histories: each paid request counts once, and only what stayed is conversation."""

import json
from copy import deepcopy

import pytest

from support import transcripts as t
from support.logs import assistant, stored
from wakeline.events.reader import Reader

FORK = "99999999-2222-4333-8444-555555555555"
START = {"parentUuid": None}

pytestmark = pytest.mark.slow


def at(minute):
    return {"timestamp": f"2026-03-01T10:{minute:02}:00.000Z"}


def reply(name, output=20, text="Done.", call=None, stop="end_turn", **keys):
    """It costs $1 for its prompt, and $0.10 for each token of output."""
    use = {"type": "tool_use", "id": call, "name": "Bash", "input": {}}
    row = t.said(
        f"msg_01{name:x>22}", use if call else {"type": "text", "text": text}, stop, **keys
    )
    row["message"]["usage"] = {"input_tokens": 100, "output_tokens": output}
    return row


def of_agent(row, agent="a1"):
    return row | {"isSidechain": True} | ({"agentId": agent} if agent else {})


def progress(row, agent="a1"):
    return t.claude("progress", data={"type": "agent_progress", "agentId": agent, "message": row})


def stated(usd, output):
    return {
        "type": "cost-state",
        "totalCostUSD": usd,
        "modelUsage": {"m": {"outputTokens": output}},
    }


def chain(rows, parent=None):
    for row in rows:
        row.setdefault("parentUuid", parent)
        parent = row["uuid"]
    return rows


def after(row):
    return {"parentUuid": row["uuid"]}


def turn(word, **keys):
    return [t.typed(f"Ask {word}.", **keys), reply(word, text=f"Answer {word}.")]


def compaction(**about):
    boundary = t.claude("system", subtype="compact_boundary", compactMetadata=about, **START)
    return [boundary, t.typed("Ask summed.", isCompactSummary=True)]


class History:
    def __init__(self, harness):
        self.harness = harness
        self.folder = harness.home.parent / ".claude/projects/-app"
        harness.configure(prices={"anthropic/claude-x": {"input": 1e4, "output": 1e5}})

    def save(self, rows, name=t.CLAUDE_ID):
        return t.saved(self.folder / f"{name}.jsonl", rows)

    def total(self):
        total = self.harness.cli("usage", "--all", "--json").json["total"]
        return total["requests"], total["usage"]["output"], total["cost_usd"]

    def summary(self):
        """Return the main session's summary, once `ls`, `show` and `usage` are seen to agree."""
        listed = self.harness.cli("ls", "--all", "--json").json
        (main,) = (one for one in listed if not one["parent"])
        assert self.harness.cli("show", main["id"], "--json").json == main
        output = sum(one["usage"]["output"] for one in listed)
        assert (output, main["tree_cost_usd"]) == pytest.approx(self.total()[1:])
        return main

    def context(self, rows):
        *_, last = Reader(path := self.save(rows))
        shown = self.harness.cli("replay", path, "--at", last.seq, "--json").stdout
        self.harness.log(str(path)).assert_clean_audit()
        words = ("one", "two", "three", "four", "five", "summed")
        found = sorted((shown.index(f"Ask {w}."), w) for w in words if f"Ask {w}." in shown)
        answered = {word for word in words if f"Answer {word}." in shown}
        assert answered == {word for _, word in found} - {"summed"}
        return " ".join(word for _, word in found)


@pytest.fixture
def history(harness):
    return History(harness)


@pytest.mark.parametrize("stop", [None, "tool_use"])
def test_a_reply_that_results_split_is_one_request_and_one_step(history, stop):
    first, last = reply("a", 5, call="x", stop=stop), reply("a", 90, call="y", stop="tool_use")
    history.save([t.typed("Go."), first, t.outcome("x", ""), last, t.outcome("y", ""), reply("b")])
    assert history.total() == (2, 110, 13)
    summary = history.summary()
    assert (summary["steps"], summary["tool_calls"], summary["tool_errors"]) == (2, 2, 0)


@pytest.mark.parametrize("outputs", [(5, 90), (90, 5), (90, 0)])
def test_a_reply_in_two_files_has_its_fullest_counts(history, outputs):
    history.save([t.typed("Go."), reply("a", outputs[0])])
    history.save([t.typed("Go.", **at(1)), reply("a", outputs[1], **at(2))], FORK)
    assert history.total() == (1, 90, 10)


def test_a_row_that_is_written_again_may_raise_the_counts(history):
    early = reply("a", 5)
    again = deepcopy(early)
    again["message"]["usage"]["output_tokens"] = 90
    history.save([t.typed("Go."), early, *turn("one"), again, early])
    assert history.total() == (2, 110, 13) and history.summary()["steps"] == 2


def test_short_ids_of_other_sessions_are_other_requests(history):
    history.save([t.typed("Go."), t.answer("msg_1", "A.")])
    history.save([t.typed("Go."), t.answer("msg_1", "A.")], FORK)
    assert history.total()[:2] == (2, 40)


@pytest.mark.parametrize("wrap", [of_agent, progress])
@pytest.mark.parametrize("file", [None, f"{t.CLAUDE_ID}/subagents/agent-a1", "agent-a1"])
def test_interleaved_subagents_count_once_with_or_without_a_file(history, wrap, file):
    early, late, other = reply("k", 5, stop=None), reply("k", 40), reply("l", 30)
    nested = [wrap(early), wrap(other, "a2"), wrap(late), wrap(early), wrap(other, "a2")]
    ended = t.outcome("x", "", toolUseResult={"agentId": "a1"})
    history.save([t.typed("Go."), reply("a", call="x", stop=None), *nested, ended, reply("b")])
    if file:
        history.save([of_agent(t.typed("Look.")), of_agent(early)], file)
    assert history.total() == (4, 110, 15)
    summary = history.summary()
    assert (summary["turns"], summary["steps"], summary["answer"]) == (1, 2, "Done.")
    assert summary["cost_usd"] == (10 if file else 15)


def test_a_main_file_may_begin_with_a_subagent(history):
    history.save([of_agent(t.typed("Warmup")), of_agent(reply("k")), *turn("one")])
    summary = history.summary()
    assert (summary["id"], summary["title"], summary["cost_usd"]) == (t.CLAUDE_ID, "Ask one.", 6)


def test_a_subagent_does_not_pay_for_the_context_that_it_copied(history):
    history.save(rows := turn("one"))
    own = [of_agent(row | at(5), None) for row in (*rows, reply("k"))]
    history.save(own, f"{t.CLAUDE_ID}/subagents/agent-a1")
    assert history.total() == (2, 40, 6) and history.summary()["cost_usd"] == 3


@pytest.mark.parametrize(("covers", "cost"), [(40, 50), (60, 50), (20, 6)])
def test_a_stated_total_must_cover_the_inline_subagents(history, covers, cost):
    kid = progress(reply("k"))
    history.save([t.typed("Go."), kid, kid, reply("a"), stated(50, str(covers))])
    assert history.summary()["tree_cost_usd"] == cost


def test_a_fork_pays_what_it_added_to_the_total_of_its_source(history):
    shared, dropped = turn("one"), [t.typed("No.", **at(1)), reply("gone", **at(1))]
    later = [t.typed("On.", **at(9)), reply("later", **at(9))]
    history.save([*shared, *dropped, stated(10, 40), *later, stated(15, 60)])
    history.save([*shared, t.typed("Aside.", **at(5)), reply("own", **at(5)), stated(18, 75)], FORK)
    rows = history.harness.cli("usage", "--all", "--by", "session", "--json").json["rows"]
    assert {row["key"]: row["cost_usd"] for row in rows} == {t.CLAUDE_ID: 15, FORK: 8}


def test_an_advisor_is_a_request_to_its_own_model(history):
    row = reply("a")
    advice = {"type": "advisor_message", "model": "claude-opus-4-5", "output_tokens": 40_000}
    row["message"]["usage"]["iterations"] = [{"type": "message", "output_tokens": 20}, advice]
    history.save([t.typed("Go."), row, row | {"uuid": "next"}])
    assert history.total() == (2, 40_020, 4) and history.summary()["steps"] == 1


def test_an_import_and_its_original_count_once(history):
    rows = [reply("a", 5, call="x", stop="tool_use"), t.outcome("x", ""), reply("a", 90)]
    path = history.save([t.typed("Go."), progress(reply("k")), *rows])
    history.harness.cli("import", path)
    assert history.total() == (2, 110, 13)
    path.unlink()
    assert history.total() == (2, 110, 13)


def test_an_import_by_the_first_release_counts_once_too(history):
    rows = [reply("a", 5, call="x", stop="tool_use"), t.outcome("x", ""), reply("a", 90)]
    history.save([t.typed("Go."), *rows])
    counts = [(100, 5, {}), (0, 85, {"costUsd": 0})]
    copy = [
        assistant(usage={"inputTokens": i, "outputTokens": o} | more) | {"time": 1772359200000}
        for i, o, more in counts
    ]
    for event, row in zip(copy, rows[::2], strict=True):
        event["data"]["message"]["id"] = row["uuid"]
    stamp = {"source": t.CLAUDE_ID, "sourcePath": "", "format": "", "events": 2, "version": 1}
    copy.append({"type": "plugin:wakeline/import", "time": 1, "data": stamp, "ignorable": True})
    stored(history.harness, copy, t.CLAUDE_ID)
    assert history.total() == (1, 90, 10)


def test_several_rewinds(history):
    one, two = turn("one"), turn("two")
    rows = [*one, *two, *turn("three"), *turn("four", **after(two[1]))]
    assert history.context(chain(rows)) == "one two four"
    assert history.context(chain([*rows, *turn("five", **after(one[1]))])) == "one five"
    assert history.total()[0] == 5


def test_a_rewind_to_the_very_start(history):
    assert history.context(chain([*turn("one"), *turn("two", **START)])) == "two"


def test_a_rewind_through_rows_that_are_no_messages(history):
    one, note = turn("one"), t.claude("system", subtype="turn_duration")
    hook = t.claude("attachment", attachment={"type": "date"}, **after(note))
    assert history.context(chain([*one, note, *turn("two"), hook, *turn("three")])) == "one three"


def test_a_return_to_a_branch_that_was_left(history):
    one, two = turn("one"), turn("two")
    rows = [*one, *two, *turn("three", **after(one[1])), *turn("four", **after(two[1]))]
    assert history.context(chain(rows)) == "one two four"
    assert history.context(chain([*rows, *turn("five", **after(one[1]))])) == "one five"


def test_rewinds_after_and_across_a_compaction(history):
    one, three = turn("one"), turn("three")
    rows = [*one, *turn("two"), *compaction(), *three, *turn("four")]
    assert history.context(chain([*rows, *turn("five", **after(three[1]))])) == "summed three five"
    assert history.context(chain([*rows, *turn("five", **after(one[1]))])) == "one five"
    assert history.total()[0] == 5


def test_what_is_no_rewind(history):
    one, two = turn("one"), turn("two")
    assert history.context([row | START for row in (*one, *two)]) == "one two"
    assert history.context(chain([*one, *turn("two", parentUuid="elsewhere")])) == "one two"
    retry = t.claude("system", subtype="api_error", **after(one[0]))
    assert history.context(chain([*one, *two, retry, *turn("three")])) == "one two three"
    kept = compaction(preservedSegment={"tailUuid": one[1]["uuid"]})
    assert history.context(chain([*one, *kept, *turn("two", **after(one[1]))])) == "summed two"


@pytest.mark.parametrize(
    ("offered", "title"),
    [
        ("custom:A ai:B summary:C", "A"),
        ("ai:B custom:A custom:D ai:E", "D"),
        ("custom:A ai:B custom:", "B"),
        ("ai:B summary:C", "B"),
        ("summary:C foreign:F", "C"),
        ("foreign:F " * 300, "Ask one."),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("comes_first", [True, False])
def test_titles_have_a_rank(history, offered, title, comes_first):
    rows = turn("one")
    shapes = {
        "custom": lambda text: {"type": "custom-title", "customTitle": text},
        "ai": lambda text: {"type": "ai-title", "aiTitle": text},
        "summary": lambda text: {"type": "summary", "summary": text, "leafUuid": rows[1]["uuid"]},
        "foreign": lambda text: {"type": "summary", "summary": text, "leafUuid": "elsewhere"},
    }
    titles = [shapes[kind](text) for kind, text in (word.split(":") for word in offered.split())]
    history.save([*titles, *rows] if comes_first else [*rows, *titles])
    assert history.summary()["title"] == title
    (row,) = history.harness.cli("usage", "--all", "--by", "session", "--json").json["rows"]
    assert row["title"] == title


@pytest.mark.parametrize(
    "lacking",
    [
        "id", "model", "stop_reason", "uuid", "parentUuid", "timestamp", "cwd", "sessionId", "type",
        "requestId", "id requestId", "id uuid",
    ],
)  # fmt: skip
def test_a_missing_field_costs_only_what_it_would_have_told(history, lacking):
    first = [reply("a", 5, stop=None), reply("a", 90, call="x", stop="tool_use")]
    rows = [t.typed("Go."), *(row | {"requestId": "a"} for row in first), t.outcome("x", "")]
    rows = json.loads(json.dumps(chain([*rows, reply("b", requestId="b")])))
    for row in rows:
        row["message"]["role"] = row["type"]
        for name in lacking.split():
            row.pop(name, None), row["message"].pop(name, None)
    history.save(rows)
    assert history.total() == (2, 110, None if lacking == "model" else 13)
    summary = history.summary()
    assert (summary["id"], summary["tool_calls"], summary["answer"]) == (t.CLAUDE_ID, 1, "Done.")


@pytest.mark.parametrize("content", [None, "Done.", [{"type": "tool_use"}]])
def test_a_reply_with_odd_content_keeps_its_counts(history, content):
    row = reply("a")
    row["message"]["content"] = content
    history.save([t.typed("Go."), row])
    assert history.total() == (1, 20, 3) and history.summary()["cost_usd"] == 3


@pytest.mark.parametrize(
    "usage",
    ["lots", {"output_tokens": "many"}, {"cache_creation": {"ephemeral_1h_input_tokens": -1}}],
)
def test_a_subagents_count_that_cannot_be_read_is_reported(history, usage):
    row = reply("k")
    row["message"]["usage"] = usage
    history.save([*turn("one"), progress(row)])
    assert "line 3" in history.harness.cli("usage", "--all", expect=1).stderr
