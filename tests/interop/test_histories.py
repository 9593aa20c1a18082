"""The histories that real opencode, Gemini CLI, pi and Copilot CLI write at a scripted model."""

import json
import sys
from pathlib import Path

import pytest

from support.agents import aim_copilot, aim_gemini, aim_pi, run_agent
from support.harness import call
from support.peers import coding_cli
from support.workers import dispatch

pytestmark = pytest.mark.interop

WAKELINE = Path(sys.executable).with_name("wakeline")
USED = {"input": 400, "output": 50, "cache_read": 600, "cache_write": 0}


def paid(*replies):
    return [
        ({"text": r} if isinstance(r, str) else {"calls": [r]}) | {"usage": USED} for r in replies
    ]


def times(number):
    return {name: number * count for name, count in USED.items()}


def checked(harness, requests):
    """List the sessions, the oldest first, once their total, audit and blame have been checked."""
    total = harness.cli("usage", "--all", "--json").json["total"]
    assert (total["requests"], total["usage"]) == (requests, times(requests))
    findings = harness.cli("audit", "--all", "--json").json["findings"]
    assert [one for one in findings if one["severity"] != "note"] == []
    assert "unknown-rows" not in [one["code"] for one in findings]
    listed = sorted(harness.cli("ls", "--all", "--json").json, key=lambda one: one["created_at"])
    assert {(one["status"], one["cwd"]) for one in listed} == {
        ("completed", str(harness.workspace))
    }
    assert listed[0]["files_changed"] == ["a.txt"]
    assert (harness.workspace / "a.txt").read_text() == "the end\n"
    assert listed[0]["id"] in harness.cli("blame", "a.txt", "--all", "--json").stdout
    return listed


def test_pi_with_a_fork(harness):
    harness.git("init")
    edit = call("edit", path="a.txt", edits=[{"oldText": "teh", "newText": "the"}])
    write = call("write", path="a.txt", content="teh end\n")
    aim_pi(harness, paid(write, edit, call("read", path="gone"), "Done.", "Again."))
    run_agent(harness, "pi", "-p", "One.")
    (source,) = Path(harness.env["PI_CODING_AGENT_DIR"]).glob("sessions/*/*.jsonl")
    run_agent(harness, "pi", "--fork", source, "-p", "Two.")
    first, fork = checked(harness, 5)
    assert (first["tool_calls"], first["tool_errors"], first["answer"]) == (3, 1, "Done.")
    assert (fork["turns"], fork["usage"], fork["answer"]) == (1, USED, "Again.")
    assert fork["cost_usd"] == pytest.approx((400 * 3 + 50 * 15 + 600 * 0.3) / 1e6)


def test_copilot_with_a_subagent_and_a_resume(harness):
    harness.git("init")
    path = str(harness.workspace / "a.txt")
    replies = paid(
        call("create", path=path, file_text="teh end\n"),
        call("edit", path=path, old_str="teh", new_str="the"),
        call("task", name="s", agent_type="explore", description="d", prompt="Look.", mode="sync"),
        "Done.",
        "Again.",
    )
    child = paid(call("view", path=path), "Looked.")
    aim_copilot(
        harness, [{"when": "Look.", "replies": child}, {"when": "One.", "replies": replies}]
    )
    run_agent(harness, "copilot", "--allow-all-tools", "-p", "One.")
    run_agent(harness, "copilot", "--allow-all-tools", "--continue", "-p", "Two.")
    (one,) = checked(harness, 7)
    assert (one["turns"], one["tool_calls"], one["answer"]) == (2, 3, "Again.")


def test_gemini_with_a_subagent_and_a_resume(harness):
    def asks(name, **arguments):
        return {"functionCall": {"name": name, "args": arguments}}

    harness.git("init")
    fix = asks("replace", file_path="a.txt", old_string="teh", new_string="the", instruction="Fix")
    replies = [
        [asks("write_file", file_path="a.txt", content="teh end\n")],
        [{"text": "Fixing."}, fix, asks("read_file", file_path="gone")],
        [asks("invoke_agent", agent_name="generalist", prompt="Look.")],
        [asks("complete_task", result={"response": "Looked."})],
        [{"text": "Done."}],
        [{"text": "Again."}],
    ]
    with aim_gemini(harness, replies):
        run_agent(harness, "gemini", "--yolo", "-p", "One.")
        run_agent(harness, "gemini", "--yolo", "--resume", "latest", "-p", "Two.")
    one, child = checked(harness, 6)
    assert (one["title"], one["turns"], one["answer"]) == ("One.", 2, "Again.")
    assert (one["tool_calls"], one["tool_errors"], child["parent"]) == (4, 1, one["id"])
    shown = harness.cli("show", one["id"], "--json").json
    assert [(c["id"], c["status"]) for c in shown["children"]] == [(child["id"], "completed")]


def test_an_opencode_worker_is_linked_and_counted_once_with_its_subagent(harness):
    harness.git("init")
    harness.configure(
        sandbox="danger-full-access",
        workers={"enabled": True, "timeout_sec": 60},
        gate_policies={"dispatch_worker": "auto"},
    )
    harness.env["XDG_DATA_HOME"] = str(harness.root / "data")
    # This runs while opencode has the database open, with its newest rows in the WAL.
    look = f"{WAKELINE} ls --root $XDG_DATA_HOME/opencode --json > seen.json"
    replies = paid(
        call("task", description="d", prompt="Look.", subagent_type="explore"),
        call("bash", command=look, description="List"),
        "Made it.",
    )
    script = [{"when": "Look.", "replies": paid("Seen.")}, {"when": "Errand.", "replies": replies}]
    coding_cli(harness, "opencode", script)
    log = harness.play([dispatch("Errand.", "implement", "opencode"), "Fine."])
    (end,) = log.data("plugin:wakeline/worker-ended")
    assert end["transcript"] == f"{harness.root}/data/opencode/opencode.db/{end['session']}"
    seen = {one["id"]: one for one in json.loads((harness.workspace / "seen.json").read_text())}
    assert (len(seen), seen[end["session"]]["status"]) == (2, "running")
    assert "Look." in harness.cli("replay", log.summary.id).stdout
    own = harness.cli("usage", "--json").json["total"]
    assert own["usage"]["cache_read"] == times(4)["cache_read"]
    assert harness.cli("usage", "--all", "--json").json["total"] == own
