"""pi's branches, compactions, forks and older versions."""

from support.histories import at, conversation, save, shown, spent

USAGE = {"input": 100, "output": 10, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 0.5}}


def user(text):
    return {"type": "message", "message": {"role": "user", "content": text}}


def reply(*content, stop="stop", **more):
    blocks = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
    message = {"role": "assistant", "content": blocks, "provider": "p", "model": "m"}
    return {"type": "message", "message": message | {"usage": USAGE, "stopReason": stop} | more}


def tool(name, **arguments):
    result = {"role": "toolResult", "toolCallId": name, "content": f"{name} ran"}
    asked = {"type": "toolCall", "id": name, "name": name, "arguments": arguments}
    return reply(asked, stop="toolUse"), {"type": "message", "message": result}


def session(harness, *entries, name="one", **header):
    """Entry N has the id `eN` and the time N, and follows the last one unless it says otherwise."""
    rows = [{"type": "session", "version": 3, "id": name, "timestamp": at(0), "cwd": "/w"} | header]
    for n, entry in enumerate(entries, 1):
        rows.append({"id": f"e{n}", "parentId": f"e{n - 1}", "timestamp": at(n)} | entry)
    return save(harness, f".pi/agent/sessions/--w--/t_{name}.jsonl", rows)


def test_a_return_to_an_abandoned_branch_restores_it_and_counts_nothing_twice(harness):
    first = [user("Q"), reply("A"), user("Left"), *tool("bash"), reply("Went left")]
    second = [user("Right") | {"parentId": "e2"}, reply("Went right")]
    path = session(harness, *first, *second, user("Back") | {"parentId": "e6"}, reply("End"))
    seen = "|".join(conversation(harness, path))
    assert seen.startswith("Q|A|") and seen.endswith("Went left|Back|End")
    assert "bash ran" in seen and "right" not in seen.lower()
    assert (shown(harness, path)["tool_calls"], spent(harness)) == (1, (5, 500, 50))


def test_a_new_root_leaves_everything_behind(harness):
    path = session(harness, user("Q"), reply("A"), user("Anew") | {"parentId": None}, reply("B"))
    assert conversation(harness, path) == ["Anew", "B"]


def test_a_compaction_keeps_recent_entries_and_is_paid_for(harness):
    compaction = {"type": "compaction", "summary": "So far", "firstKeptEntryId": "e3"}
    entries = [user("Old"), reply("A"), user("Kept"), reply("B"), compaction | {"usage": USAGE}]
    path = session(harness, *entries, user("New"), reply("C"))
    assert conversation(harness, path) == ["So far", "Kept", "B", "New", "C"]
    assert shown(harness, path)["cost_usd"] == 2
    again = compaction | {"summary": "Later", "firstKeptEntryId": "e4"}
    assert conversation(harness, session(harness, *entries, again)) == ["Later", "B"]


def test_a_branch_from_before_a_compaction_undoes_it(harness):
    compaction = {"type": "compaction", "summary": "So far", "firstKeptEntryId": "e3"}
    entries = [user("Old"), reply("A"), user("Kept"), reply("B"), compaction]
    path = session(harness, *entries, user("Other") | {"parentId": "e2"}, reply("C"))
    assert conversation(harness, path) == ["User: Old\n\nAssistant: A", "Other", "C"]


def test_a_context_edit_omits_or_replaces_its_target(harness):
    omit = {"type": "context_edit", "targetId": "e2", "replacement": None}
    swap = {"type": "context_edit", "targetId": "e3", "replacement": {"content": "Shorter"}}
    path = session(harness, user("Q"), reply("A"), user("Long"), reply("B"), omit, swap)
    assert conversation(harness, path) == ["Q", "Shorter", "B"]


def test_a_forks_copies_count_once_with_or_without_its_source(harness):
    copied = [user("Q"), reply("A")]
    source = session(harness, *copied)
    header = {"timestamp": at(2.5), "parentSession": f"/moved/--w--/{source.name}"}
    fork = session(harness, *copied, user("More"), reply("B"), name="two", **header)
    assert (spent(harness), shown(harness, fork)["cost_usd"]) == ((2, 200, 20), 0.5)
    source.unlink()
    fork.write_bytes(fork.read_bytes())
    session(harness, *copied, name="three", **header)
    assert spent(harness) == (2, 200, 20)


def test_a_failed_request_ends_the_turn_only_if_no_retry_follows(harness):
    failed = reply(stop="error", errorMessage="Overloaded", usage=None)
    retried = shown(harness, session(harness, user("Q"), failed, reply("A")))
    assert (retried["status"], retried["turns"]) == ("completed", 1)
    last = shown(harness, session(harness, user("Q"), failed))
    assert last["status"] == "failed" and "Overloaded" in last["detail"]


def test_version_1_has_no_ids(harness):
    compaction = {"type": "compaction", "summary": "So far", "firstKeptEntryIndex": 3}
    entries = [user("Old"), reply("A"), user("Kept"), *tool("write", path="a.py"), reply("B")]
    header = {"type": "session", "id": "old", "timestamp": at(0), "cwd": "/w"}
    path = save(harness, "old.jsonl", [header, *entries, compaction])
    assert conversation(harness, path) == ["So far", "Kept", "write ran", "B"]
    assert shown(harness, path)["files_changed"] == ["a.py"]
