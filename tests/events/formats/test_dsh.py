"""Older formats, in this project's own words; and whole sample logs of each version."""

import json

import pytest

import wakeline
from support import early_dsh
from support.logs import HERE, closing, frame, message, row, save, text_of, tool_call, user

V0 = {
    "type": "session",
    "version": 0,
    "id": "old",
    "createdAt": 1,
    "cwd": "/app",
    "delegationDepth": 0,
}
USAGE = {"inputTokens": 10, "outputTokens": 1}


def chunk(**fields):
    return row("assistant/chunk", HERE | {"chunk": fields})


def v0_rows():
    reply = message("assistant", "A red ball", {"kind": "model", "provider": "a", "model": "m"})
    reply["content"].append({"type": "tool-call", "id": "c", "name": "peek", "arguments": "{}"})
    wrapper = {
        "type": "tool-result",
        "toolCallId": "c",
        "content": [{"type": "text", "text": "seen"}],
    }
    wrapped = message("user", "", {"kind": "tool", "callId": "c"}) | {
        "content": [wrapper | {"isError": True}]
    }
    settings = {"config": {"provider": "a", "model": "m"}, "system": "Be old."}
    before = [
        row("turn/start", {"turn": 1}),
        row("step/start", HERE),
        user("Hi"),
        user("Context", {"kind": "plugin", "plugin": "@deepseek-ai/dsh-system-prompt"}),
        row("request/header", {"header": settings, "reason": "initial"}),
        chunk(type="usage", usage=USAGE),
        chunk(type="finish", reason={"kind": "error"}),
    ]
    packed = {"type": "text-chunks", "seq0": 7, "time0": 5}
    packed["data"] = HERE | {"index": 0, "dt": [4, 2], "texts": ["A ", "red ", "ball"]}
    after = [
        chunk(type="usage", usage=USAGE),
        chunk(type="finish", reason={"kind": "tool-calls"}),
        row(
            "assistant/message",
            HERE | {"message": reply, "usage": USAGE},
            surfaceOp="append",
            sourceEventSeqs=[[7, 11]],
        ),
        tool_call("c"),
        row("tool/result", HERE | {"message": wrapped}, surfaceOp="append"),
        user(
            "Shorter",
            {"kind": "plugin", "plugin": "me/mine"},
            surfaceOp={"op": "replace", "start": 3, "end": 3},
            sourceEventSeqs=[3],
        ),
        *closing(),
    ]
    return [
        *({"seq": seq} | entry for seq, entry in enumerate(before)),
        packed,
        *({"seq": seq} | entry for seq, entry in enumerate(after, 10)),
    ]


def test_v0_is_lifted_to_todays_vocabulary(harness):
    path = save(harness.root / "old", frame(V0), frame(*v0_rows()), name="session.jsonl.zstd")
    log = wakeline.open_log(path)
    assert [event.seq for event in log.events()] == list(range(18))
    assert [(m.source.kind, m.role, m.text) for m in log.surface()] == [
        ("user", "user", "Hi"),
        ("plugin:me/mine", "user", "Shorter"),
        ("model", "assistant", "A red ball"),
        ("tool", "tool", "seen"),
    ]
    summary = log.summary()
    assert (summary.format, summary.usage.input, summary.tool_errors) == ("dsh-v0", 20, 1)
    assert [finding for finding in log.audit() if finding.severity == "error"] == []
    assert harness.cli("replay", path, "--at", 12, "--json").json["system"] == "Be old."


def test_a_v0_fork_does_not_count_its_seed(tmp_path):
    rows = [*v0_rows(), row("session/end-seed", seq=18)]
    path = save(tmp_path, frame(V0 | {"seedLength": 18}), frame(*rows), name="session.jsonl.zstd")
    assert wakeline.open_log(path).summary().usage.input == 0


def test_every_sample_lists_replays_and_audits_without_an_error(harness, samples):
    paths = samples("dsh/**/*.zstd")
    (root,) = samples("dsh")
    listed = harness.cli("ls", "--root", root, "--json").json
    assert sorted(summary["path"] for summary in listed) == sorted(map(str, paths))
    unusual = {s["path"].split("/")[-5]: s["status"] for s in listed if s["status"] != "completed"}
    assert unusual == {"errors": "failed", "killed": "crashed"}
    assert [
        len(s["children"]) for s in listed if "/subagent-" in s["path"] and not s["parent"]
    ] == [1] * 4
    findings = harness.cli("audit", "--root", root, "--json").json["findings"]
    warnings = {f["code"] for f in findings if f["severity"] != "note"}
    assert warnings == {"turn-failed", "open-turn", "outcome-unknown"}
    for summary in listed:
        assert (summary["answer"] or "")[:30] in harness.cli("replay", summary["path"]).stdout


@pytest.mark.parametrize("version", ["0.1.1rc1", "0.1.5rc1", "0.2.1rc2"])
def test_usage_is_counted_once_in_each_format(version, samples):
    (path,) = samples(f"dsh/{version}/compaction/**/*.zstd")
    rows = [json.loads(line) for line in text_of(path).split(b"\n")[1:-1]]
    paid = [
        r["data"]["usage"] for r in rows if r["type"] in ("assistant/message", "compaction/summary")
    ]
    assert wakeline.open_log(path).summary().usage.input == sum(
        usage["inputTokens"] for usage in paid
    )


def test_the_earliest_shapes_are_no_damage(tmp_path):
    log = wakeline.open_log(early_dsh.save(tmp_path, "/app"))
    summary = log.summary()
    assert (summary.damage, summary.status, summary.detail) == ([], "failed", "Broken.")
    assert (summary.tool_calls, summary.tool_errors, summary.usage.input) == (1, 1, 10)
    assert [m.text for m in log.surface()] == ["In short.", "", "Short.", "Steer.", "Again."]
    ends = [event.data.reason for event in log.events() if event.type == "turn/end"]
    causes = [end.error.code if end.error else end.reason.kind for end in ends[1:]]
    assert causes == ["disposed", "legacy", "SERVER", "UNKNOWN"]
    assert [finding for finding in log.audit() if finding.severity == "error"] == []


def test_events_that_an_early_fork_lacks_are_supplied(tmp_path):
    here = {"turn": 2, "step": 1}
    own = [
        row("turn/start", {"turn": 2}),
        row("step/start", here),
        user("Long"),
        user("Short", surfaceOp={"op": "replace", "start": 20, "end": 20}, sourceEventSeqs=[20]),
        row("assistant/chunk", here | {"chunk": {"type": "usage", "usage": USAGE}}),
        row("step/end", here),
        row("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": []}),
        row("turn/start", {"turn": 3}),
        row("turn/end", {"turn": 3, "reason": {"kind": "completed"}}),
        row("session/end-seed"),
    ]
    rows = [*v0_rows(), *({"seq": seq} | entry for seq, entry in enumerate(own, 18))]
    path = save(tmp_path, frame(V0 | {"seedLength": 18}), frame(*rows), name="session.jsonl.zstd")
    log = wakeline.open_log(path)
    assert (log.summary().usage.input, log.summary().turns) == (10, 2)
    assert [m.text for m in log.surface()][-2:] == ["seen", "Short"]
    assert [finding for finding in log.audit() if finding.severity == "error"] == []
