"""The variants of Codex's rollouts. The plainest of each kind is a case in fixtures/field."""

import json
import time
from itertools import product

import pytest
import zstandard

import wakeline
from support.rollouts import Thread, context, listed, paid, used
from support.transcripts import lines
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import ToolResult

PATCH = """*** Begin Patch
*** Update File: a.py
*** Move to: b.py
@@
-old
+new
*** Add File: c.py
+added
*** Delete File: d.py
*** End Patch"""
SUCCESS = "Success. Updated the following files:\nM b.py\nA c.py\nD d.py\n"


def summary(path):
    return wakeline.open_log(path).summary()


def changes(path):
    return [
        e.data.meta["changes"] for e in Reader(path) if type(e.data) is ToolResult and e.data.meta
    ]


# Forks


@pytest.mark.parametrize("parent", ["sessions/2026/03/08", "archived_sessions", "compressed", None])
def test_a_fork_of_a_fork_counts_only_its_own(harness, parent):
    for turn_ids, new_times, with_meta in product((True, False), repeat=3):
        if not parent and new_times and not with_meta:
            continue  # Nothing shows that such rows are copies.
        how = {"new_times": new_times, "with_meta": with_meta}
        first = Thread(turn_ids=turn_ids).turn("a", 1).turn("b", 2)
        second = first.fork(**how).turn("c", 4)
        third = second.fork(**how).turn("d", 8).turn("e", 16)
        for thread in (first, second) if parent else ():
            packed = parent == "compressed"
            thread.save(harness, "sessions" if packed else parent, compressed=packed)
        found = summary(path := third.save(harness))
        assert (found.usage.output, found.turns) == (24, 2), (turn_ids, how)
        assert "Answer a." in context(path)


@pytest.mark.parametrize("turn_ids", [True, False])
def test_children_that_copy_nothing_keep_counts_like_their_parents(harness, turn_ids):
    parent = Thread(turn_ids=turn_ids).turn("a", 5)
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
    for thread in (parent, *(Thread(turn_ids=turn_ids, source=source).turn(n, 5) for n in "bb")):
        thread.save(harness)
    assert paid(harness) == (3, 15)
    shown, found = harness.cli("show", parent.id, "--json").json, listed(harness)[parent.id]
    assert len(shown["children"]) == 2
    assert shown["tree_cost_usd"] == found["tree_cost_usd"] == pytest.approx(3 * found["cost_usd"])


def test_a_copy_of_nothing_but_counts(harness):
    parent = Thread().turn("a", 1).turn("b", 2)
    child = parent.fork()
    child.rows = [row for row in child.rows if row["payload"].keys() & {"info", "forked_from_id"}]
    parent.save(harness)
    assert summary(child.count(4).save(harness)).usage.output == 4


def test_a_child_may_restate_totals_that_it_did_not_copy(harness):
    parent = Thread().turn("a", 1).turn("b", 2)
    child = Thread(forked_from_id=parent.id).ask("Go on.")
    child.total = 1
    assert summary(child.count(2).answer("Done.", 4).save(harness)).usage.output == 4


@pytest.mark.slow
def test_caches_follow_the_parents_file_and_the_threads_name(harness):
    parent = Thread().turn("a", 1)
    child = parent.fork(with_meta=False).turn("b", 2)
    child.save(harness)

    def seen():
        time.sleep(0.06)  # Files that are fresher than this are never cached.
        one = listed(harness)[child.id]
        return one["usage"]["output"], one["title"], paid(harness)

    assert seen() == (3, "Ask a.", (2, 3))
    path = parent.save(harness)
    assert seen() == (2, "Ask a.", (2, 3))
    names = [{"id": child.id, "thread_name": name} for name in ("Old name", "New name")]
    (harness.home.parent / ".codex/session_index.jsonl").write_bytes(lines(names) + b"{oops")
    assert seen() == (2, "New name", (2, 3))
    path.unlink()
    assert seen() == (3, "New name", (2, 3))


def test_a_name_in_the_rollout_is_not_inherited(harness):
    parent = Thread().turn("a").event("thread_name_updated", thread_name="Mine")
    assert summary(parent.save(harness)).title == "Mine"
    assert summary(parent.fork().turn("b").save(harness)).title == "Ask a."
    child = parent.fork()
    child.event("thread_name_updated", thread_id=child.id, thread_name="Its own")
    assert summary(child.save(harness)).title == "Its own"


# Counts


def test_totals_that_start_again_or_skip_a_lost_row(harness):
    thread = Thread().turn("a", 1).turn("b", 2)
    thread.total = 0
    thread.turn("c", 4).turn("d", 8)
    full = {"total_token_usage": {"total_tokens": 9999}, "last_token_usage": {"total_tokens": 9}}
    thread.event("token_count", info=full).total = 0
    thread.turn("e", 16).total += 32
    thread.turn("f", 64).save(harness)
    assert paid(harness) == (6, 127)


def test_counts_that_come_before_their_replies(harness):
    thread = Thread(turn_ids=False).ask("Go.").count(1)
    thread.call("shell", "a").output("A", "a").call("shell", "b").output("B", "b")
    thread.count(2).say("assistant", "Done.").save(harness)
    (found,) = listed(harness).values()
    assert (found["steps"], found["tool_calls"], found["answer"]) == (2, 2, "Done.")
    assert paid(harness) == (2, 3) and found["cost_usd"] > 0


def test_records_and_totals_of_one_request_count_once(harness):
    thread = Thread().ask("Go.").say("assistant", "Yes.").add("token_usage_record", usage=used(1))
    thread.count(1).add("token_usage_record", usage=used(2)).count(2).event("task_complete")
    thread.turn("by an older version", 4).save(harness)
    assert paid(harness) == (3, 7)


def test_the_service_tier_holds_until_the_settings_change(harness):
    thread = Thread().event("thread_settings_applied", thread_settings={"service_tier": "priority"})
    thread.turn("a").event("thread_settings_applied", thread_settings={}).turn("b")
    replies = [e.data for e in Reader(thread.save(harness)) if e.type == "assistant/message"]
    assert [reply.usage.service_tier for reply in replies] == ["priority", None]


# Rollbacks


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("a b c 1 1 d", "a d"),
        ("a b 1 c 1 d", "a d"),
        ("a b c 2", "a"),
        ("a b 9 c", "c"),
        ("a b 0", "a b"),
        ("a b compact c 2 d", "a d"),
        ("a b c compact 1 1 d", "a d"),
        ("a compact b 2 c", "c"),
    ],
)
def test_rollbacks(harness, script, kept):
    thread, asked = Thread(), []
    for word in script.split():
        if word == "compact":
            history = [{"role": "user", "content": f"Ask {name}."} for name in asked]
            thread.event("task_started").add("compacted", message="", replacement_history=history)
            thread.event("task_complete")
        elif word.isdigit():
            thread.event("thread_rolled_back", num_turns=int(word))
        else:
            asked.append(word)
            thread.turn(word)
    text, found = context(path := thread.save(harness)), summary(path)
    for said in ("Ask", "Answer"):
        assert [name for name in asked if f"{said} {name}." in text] == kept.split()
    assert found.usage.output == len(asked)
    assert [f for f in wakeline.open_log(path).audit() if f.severity != "note"] == []


def test_a_rollback_after_a_compaction_keeps_the_summary(harness):
    thread = Thread().turn("a").add("compacted", message="In short.").turn("b")
    text = context(thread.event("thread_rolled_back", num_turns=1).save(harness))
    assert "In short." in text and "Answer a." not in text and "Ask b." not in text


# Calls


@pytest.mark.parametrize(
    ("name", "arguments", "folder"),
    [
        ("apply_patch", {"input": PATCH}, "/app"),
        ("shell", {"command": ["apply_patch", PATCH], "workdir": "/app/sub"}, "/app/sub"),
        ("exec_command", {"cmd": f"cd sub && apply_patch <<'EOF'\n{PATCH}\nEOF"}, "/app/sub"),
    ],
)
def test_a_patch_that_only_its_output_confirms(harness, name, arguments, folder):
    thread = Thread().ask("Go.").call(name, **arguments).output(SUCCESS)
    thread.call(name, "d", **arguments).output("apply_patch verification failed: no", "d")
    diffs = {"a.py": "", "b.py": "@@\n-old\n+new\n", "c.py": "+added\n", "d.py": ""}
    assert changes(path := thread.save(harness)) == [{f"{folder}/{k}": v for k, v in diffs.items()}]
    assert summary(path).tool_errors == 1


def test_events_give_each_of_parallel_patches_its_own_changes(harness):
    thread = Thread().ask("Go.")
    for id_ in "abc":
        thread.call("apply_patch", id_, input=PATCH)
    moved = {"/a": {"type": "update", "unified_diff": "+1\n", "move_path": "/b"}}
    thread.event("patch_apply_end", call_id="b", success=True, changes=moved)
    thread.event("patch_apply_end", call_id="c", success=False, changes=moved)
    added = {"/c": {"type": "add", "content": "1\n2\n"}, "/d": {"delete": {"content": "3\n"}}}
    item = {"type": "FileChange", "id": "a", "status": "completed", "changes": added}
    thread.event("item_completed", item=item).output("", "a").output("", "b").output("", "c")
    assert changes(thread.save(harness)) == [
        {"/c": "+1\n+2\n", "/d": "-3\n"},
        {"/a": "", "/b": "+1\n"},
    ]


def test_mcp_and_hosted_calls_with_their_failures(harness):
    thread = Thread().ask("Go.")
    for id_, result in enumerate([{"Ok": {}}, {"Ok": {"isError": True}}, {"Err": "gone"}]):
        thread.item("function_call", namespace="mcp__git", name="log", call_id=str(id_)).count(1)
        thread.event("mcp_tool_call_end", call_id=str(id_), result=result).output("x", str(id_))
    thread.item("web_search_call", status="failed").item("web_search_call")
    thread.item("tool_search_call", call_id=None).item("tool_search_output", call_id=None, tools=[])
    thread.answer("Found.").save(harness)
    (found,) = listed(harness).values()
    assert {name: (use["calls"], use["errors"]) for name, use in found["tools"].items()} == {
        "mcp__git__log": (3, 2),
        "web_search": (2, 1),
        "tool_search": (1, 0),
    }
    assert (found["answer"], paid(harness)) == ("Found.", (4, 4))


def test_audit_names_unknown_items_and_events(harness):
    path = Thread().turn("a").event("novelty").item("oddity").event("warning").save(harness)
    found = [f.message for f in wakeline.open_log(path).audit() if f.code == "unknown-rows"]
    assert [text.split("`")[1] for text in found] == ["event_msg/novelty", "response_item/oddity"]


# Layouts


def test_frames_may_divide_lines_and_the_last_may_be_torn(harness):
    thread = Thread().turn("a", 1).turn("b", 2)
    path, whole = thread.save(harness, compressed=True), lines(thread.rows)
    packed = b"".join(zstandard.compress(whole[at : at + 50]) for at in range(0, len(whole), 50))
    path.write_bytes(packed)
    assert (summary(path).usage.output, summary(path).damage) == (3, [])
    path.write_bytes(packed + zstandard.compress(lines(thread.rows))[:-20])
    assert [part.code for part in summary(path).damage] == ["torn-tail"]
    assert paid(harness) == (2, 3)


def test_a_bare_rollout_with_a_patch_and_a_search(harness):
    thread = Thread(turn_ids=False)
    thread.say("user", "<environment_context>\nCurrent working directory: /old\n").say(
        "user", "Go."
    )
    thread.call("shell", command=["apply_patch", PATCH]).output(json.dumps({"output": SUCCESS}))
    thread.item("web_search_call").say("assistant", "Done.")
    header = {"id": thread.id, "timestamp": "2025-08-12T09:30:00Z"}
    thread.rows = [header, *(row["payload"] for row in thread.rows[1:])]
    found = summary(thread.save(harness, compressed=True))
    assert (found.cwd, found.status, found.answer) == ("/old", "completed", "Done.")
    assert (found.files_changed, found.cost_usd) == (["a.py", "b.py", "c.py", "d.py"], None)
