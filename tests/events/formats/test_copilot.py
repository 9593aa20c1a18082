"""Copilot CLI's ways of counting, its subagents and its file tools."""

import pytest

from support.histories import at, conversation, save, shown, spent

pytestmark = pytest.mark.slow


def reply(text, *calls, **more):
    asked = [{"toolCallId": f"c{n}", "name": c[0], "arguments": c[1]} for n, c in enumerate(calls)]
    data = {"content": text, "model": "m", "outputTokens": 10, "toolRequests": asked}
    return "assistant.message", data | more


def turn(text):
    return ("user.message", {"content": f"{text}?"}), reply(text), ("assistant.turn_end", {})


def shutdown(requests, prompt, output, **more):
    usage = {"inputTokens": prompt + 7, "outputTokens": output, "cacheReadTokens": 7}
    metrics = {"m": {"requests": {"count": requests, "cost": 1}, "usage": usage}}
    return "session.shutdown", {"modelMetrics": metrics | more}


def session(harness, *events):
    start = "session.start", {"sessionId": "one", "startTime": at(0), "context": {"cwd": "/w"}}
    rows = [
        {"type": kind, "data": data, "id": f"e{n}", "timestamp": at(n)}
        for n, (kind, data) in enumerate([start, *events])
    ]
    return save(harness, ".copilot/session-state/one/events.jsonl", rows)


def test_without_a_shutdown_only_the_output_is_known(harness):
    found = shown(harness, session(harness, *turn("A")))
    assert (found["status"], found["cost_usd"], spent(harness)) == ("completed", None, (1, 0, 10))
    assert "input tokens of 1 request were not recorded" in harness.cli("audit", "one").stdout
    session(harness, *turn("A"), shutdown(1, 100, 10))
    assert "partial-counts" not in harness.cli("audit", "one").stdout


def test_the_name_that_the_user_gave_is_the_title(harness):
    path = session(harness, *turn("A"))
    path.with_name("workspace.yaml").write_text("name: 'Plan: two'\nuser_named: true\n")
    assert shown(harness, path)["title"] == "Plan: two"


@pytest.mark.parametrize("second", [(1, 5000, 10), (3, 6001, 30)], ids=["added", "cumulative"])
def test_shutdowns_count_from_the_last_resume_or_from_the_start(harness, second):
    first = [*turn("A"), *turn("B"), shutdown(2, 1001, 20), ("session.resume", {})]
    path = session(harness, *first, *turn("C"), shutdown(*second))
    assert spent(harness) == (3, 6001, 30)
    assert shown(harness, path)["usage"]["input"] == 6001


def test_requests_that_only_the_total_counts_are_requests(harness):
    session(harness, *turn("A"), shutdown(3, 900, 50))
    assert spent(harness) == (3, 900, 50)


def test_shutdowns_add_up_if_the_replies_do_not_decide(harness):
    session(harness, *turn("A"), shutdown(1, 100, 10), *turn("B"), shutdown(3, 600, 50))
    assert spent(harness) == (4, 700, 60)


def test_they_do_not_add_up_in_a_version_that_records_each_request(harness):
    usage = {"model": "m", "inputTokens": 9, "outputTokens": 10}
    record = "session.usage_record", {"usage": usage}
    runs = [record, *turn("A"), ("session.shutdown", {}), record, *turn("B"), shutdown(3, 600, 50)]
    session(harness, *runs)
    assert spent(harness)[::2] == (3, 50)


def test_a_run_that_crashed_keeps_its_output(harness):
    session(harness, *turn("A"), ("session.resume", {}), *turn("B"), shutdown(1, 500, 10))
    assert spent(harness) == (2, 500, 20)


def test_a_model_that_gave_no_reply_is_counted(harness):
    other = {"usage": {"inputTokens": 40, "outputTokens": 4}}
    session(harness, *turn("A"), shutdown(1, 100, 10, small=other))
    rows = harness.cli("usage", "--all", "--by", "model", "--json").json["rows"]
    found = {row["key"]: row["usage"]["input"] for row in rows}
    assert found == {"github-copilot/m": 100, "github-copilot/small": 40}


def test_a_subagent_and_a_compaction_are_paid_for_once(harness):
    summary = {"success": True, "summaryContent": "So far"}
    path = session(
        harness,
        ("user.message", {"content": "Q"}),
        reply("", ("task", {})),
        reply("Aside", ("view", {}), parentToolCallId="c0"),
        ("tool.execution_complete", {"toolCallId": "c0", "parentToolCallId": "c0"}),
        ("tool.execution_complete", {"toolCallId": "c0", "success": True}),
        reply("A"),
        ("session.compaction_complete", summary | {"compactionTokensUsed": {"output": 5}}),
        *turn("B"),
        shutdown(5, 1000, 45),
    )
    assert (shown(harness, path)["tool_calls"], spent(harness)) == (1, (5, 1000, 45))
    assert conversation(harness, path) == ["So far", "B?", "B"]


def test_only_successful_writes_change_files(harness):
    calls = [
        ("apply_patch", "*** Begin Patch\n*** Add File: /w/a\n+new\n*** End Patch\n"),
        ("str_replace_editor", {"command": "create", "path": "/w/b", "file_text": ""}),
        ("str_replace_editor", {"command": "view", "path": "/w/c"}),
        ("edit", {"path": "/w/d", "old_str": "x", "new_str": "y"}),
    ]
    ends = [
        ("tool.execution_complete", {"toolCallId": f"c{n}", "success": n < 3}) for n in range(4)
    ]
    path = session(harness, ("user.message", {"content": "Q"}), reply("", *calls), *ends)
    assert shown(harness, path)["files_changed"] == ["a", "b"]
