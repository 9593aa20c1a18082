"""Claude Code's, Codex's and opencode's records, read as events."""

import json
import random

import pytest

from support import transcripts as t
from wakeline.events.follower import Follower
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import Event

EDIT = ["Make hello.py print 'hello, world', then run sh check.sh.\n", "Anything left?\n"]
TASK = ["Do the task.\n"]
# Prompts, calls, errors, status, requests and the cost of the tree.
SAMPLES = {
    "claude/edit-and-resume.jsonl": (EDIT, "Read Read Edit Bash", 1, "completed", 5, 0.00404),
    "claude/subagent.jsonl": (TASK, "Agent", 0, "completed", 2, 0.003232),
    "claude/subagent/subagents/*.jsonl": (["Read hello.py"], "Read", 0, "completed", 2, None),
    "claude/auth-failure.jsonl": (TASK, "", 0, "failed", 0, 0),
    "codex/edit-and-resume.jsonl": (EDIT, "exec exec exec exec", 0, "completed", 5, None),
    "codex/function-call.jsonl": (TASK, "exec_command", 0, "completed", 2, None),
    "codex/interrupted.jsonl": (TASK, "exec", 0, "cancelled", 1, None),
    "codex/auth-failure.jsonl": (TASK, "", 0, "failed", 0, 0),
    "opencode/edit-and-resume.json": (EDIT, "read read edit bash", 1, "completed", 5, 0.0007),
}


def prompts(log):
    return [message["content"][0]["text"] for message in log.messages("user")]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples(harness, name, samples):
    asked, calls, errors, status, requests, cost = SAMPLES[name]
    log = harness.log(str(samples(f"transcripts/{name}")[0]))
    summary, used = log.summary, log.summary.usage
    assert prompts(log) == asked and [call.name for call in log.calls()] == calls.split()
    assert all(call.text for call in log.calls()) and summary.tool_errors == errors
    assert (summary.status, summary.turns, summary.steps) == (status, len(asked), requests)
    assert (used.input, used.output, used.cache_read) == (
        100 * requests,
        20 * requests,
        40 * requests,
    )
    assert summary.tree_cost_usd == cost and summary.cwd == "/home/user/sb/repo"
    assert summary.files_changed == ["hello.py"] * ("edit" in name)
    assert summary.instructions == [f"{summary.cwd}/CLAUDE.md"] * (
        name[:6] == "claude" and "*" not in name
    )
    assert [child.summary.name for child in log.children()] == ["look"] * (calls == "Agent")
    log.assert_clean_audit()
    fork = harness.log(harness.cli("fork", log.path).stdout.strip())
    fork.assert_clean_audit()
    assert [c.text for c in fork.calls()] == [c.text for c in log.calls()]
    fork.assert_no_event("set-aside")


def test_a_reply_is_counted_once_and_no_result_is_lost(harness):
    log = harness.log(str(t.saved(harness.root / "any name.txt", t.conversation())))
    assert [(call.id, call.text) for call in log.calls()] == [("a", "A"), ("b", "B"), ("c", "C")]
    summary = log.summary
    assert (summary.format, summary.id, summary.answer) == ("claude-code", t.CLAUDE_ID, "All seen.")
    assert (summary.usage.input, summary.usage.output, summary.files_changed) == (200, 40, ["x.py"])
    log.assert_event("plugin:claude-code/novelty", detail=7)


def test_an_older_rollout(harness):
    log = harness.log(str(t.saved(harness.root / "r.jsonl", t.rollout())))
    assert prompts(log) == ["List it."] and log.calls()[0].text == "a.py"
    assert (log.status, log.summary.model, log.summary.usage.input) == (
        "completed",
        "openai/gpt-x",
        200,
    )


@pytest.mark.parametrize(
    ("rows", "ends"),
    [
        (
            [t.answer("m", "Old.", None), t.typed("More."), t.answer("n", "Yes.", None)],
            ["completed"] * 2,
        ),
        ([t.use("m", "a"), t.typed("[Request interrupted by user]")], ["aborted"]),
        ([t.use("m", "a"), t.typed("Again."), t.answer("n", "Yes.")], ["interrupted", "completed"]),
        ([t.typed("<command-name>/cost", isMeta=True), t.answer("m", "Yes.")], ["completed"]),
        ([t.use("m", "a")], []),
    ],
)
def test_how_turns_end(harness, rows, ends):
    assert harness.log(str(t.saved(harness.root / "t.jsonl", [t.typed("Go."), *rows]))).ends == ends


def test_a_fork_goes_on_from_a_compacted_transcript_on_another_model(harness):
    rows = [*t.conversation(), t.typed("In short: seen.", isCompactSummary=True), t.typed("And?")]
    path = t.saved(harness.root / "t.jsonl", [*rows, t.answer("m3", "Nothing.")])
    fork = harness.cli("fork", path).stdout.strip()
    mock = harness.mock({"when": "Sure?", "replies": ["Sure."]})
    harness.cli("resume", fork, "Sure?", "-m", "openai/mock")
    assert b"In short" in mock.requests[0].body and b"Look around" not in mock.requests[0].body


@pytest.mark.parametrize("rows", [t.conversation(), t.rollout()])
@pytest.mark.parametrize("number", [1, 4, None])
def test_a_bad_or_cut_line_is_named_and_costs_only_itself(harness, rows, number):
    parts = t.lines(rows).splitlines(keepends=True)
    parts.insert(number - 1 if number else len(parts), b"{oops\n" if number else b'{"type": "us')
    path = harness.write("t.jsonl", b"".join(parts))
    ran = harness.cli("show", path, "--json", expect=1)
    assert f"warning: {path}: line {number or len(parts)}: " in ran.stderr
    assert ran.json["status"] == "completed" and ran.json["usage"]["output"] == 40
    harness.cli("audit", path)


def test_an_export_that_is_cut_keeps_its_whole_messages(harness, samples):
    text = samples("transcripts/opencode/*.json")[0].read_text()
    cut = text[: text.index("Anything left")]
    ran = harness.cli("show", harness.write("x.json", cut), "--json", expect=1)
    assert ran.json["tool_calls"] == 4 and f"line {cut.count(chr(10)) + 1}:" in ran.stderr


@pytest.mark.parametrize("rows", [t.conversation(), t.rollout()])
def test_following_gives_the_same_events_however_the_file_grows(tmp_path, rows):
    data, path, seen = t.lines(rows), tmp_path / "t.jsonl", []
    follower = Follower(path)
    with path.open("ab", buffering=0) as file:
        for start in range(0, len(data), 37):
            file.write(data[start : start + 37])
            seen += follower.poll()
    seen += follower.poll(for_good=True)
    assert seen == list(Reader(path)) and seen[-1].type == "turn/end"


def test_tail_follows_a_transcript(harness):
    path = t.saved(harness.root / "t.jsonl", t.conversation())
    tail = harness.spawn("tail", path, "-f", "-n1", "--json", "--type", "assistant/message")
    assert b"All seen." in tail.stdout.readline()
    with path.open("ab") as file:
        file.write(t.lines([t.typed("More?"), t.answer("m3", "No more.")]))
    assert b"No more." in tail.stdout.readline()


def test_all_looks_in_the_usual_homes_and_never_writes_there(harness):
    path = t.at_home(harness, t.conversation())
    t.saved(
        harness.home.parent / f".codex/sessions/2026/03/02/rollout-1-{t.CODEX_ID}.jsonl",
        t.rollout(),
    )
    assert harness.cli("ls", "--json").json == []
    assert [s["id"] for s in harness.cli("ls", "--all", "--json").json] == [t.CODEX_ID, t.CLAUDE_ID]
    assert list(harness.cli("audit", "--all", "--until", "2026-03-01", "--json").json["heads"]) == [
        t.CLAUDE_ID
    ]
    assert "One file." in harness.cli("replay", t.CODEX_ID[-8:]).stdout
    harness.cli("diff", t.CODEX_ID, t.CLAUDE_ID, expect=1)
    for command in (["resume", path, "Go."], ["message", path, "Hi."], ["repair", path, "--apply"]):
        assert "wakeline fork" in harness.cli(*command, expect=2).stderr
    assert list(path.parent.iterdir()) == [path]


def mangled(value, seeded):
    if seeded.random() < 0.04:
        return seeded.choice([None, 1, -1, 1e300, True, "", "\ud83d", [], {}, [1], {"type": 1}])
    if isinstance(value, dict):
        return {k: mangled(item, seeded) for k, item in value.items() if seeded.random() > 0.02}
    return [mangled(item, seeded) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", ["claude/*.jsonl", "codex/*.jsonl", "opencode/*.json"])
def test_no_shape_of_record_makes_a_reader_raise(tmp_path, name, samples):
    seeded, path, read = random.Random(name), tmp_path / "t.jsonl", 0
    for source in samples(f"transcripts/{name}") * 20:
        texts = (
            [source.read_text()]
            if source.suffix == ".json"
            else source.read_text().split("\n")[:-1]
        )
        t.saved(path, [mangled(json.loads(text), seeded) for text in texts])
        events = [record for record in Reader(path) if isinstance(record, Event)]
        assert [(e.seq, e.flaw) for e in events] == [(n, None) for n in range(len(events))]
        read += len(events)
    assert read > 200


def test_a_slash_command_for_the_model_is_a_prompt(harness):
    rows = [
        t.typed("<command-name>/model</command-name>\n<command-message>model</command-message>"),
        t.typed(
            "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n"
            "<command-args>the <b> tag</command-args>"
        ),
        t.typed("Fix this: the <b> tag", isMeta=True),
        t.answer("m", "Fixed."),
    ]
    log = harness.log(str(t.at_home(harness, rows)))
    assert prompts(log) == ["/fix the <b> tag"] and log.ends == ["completed"]
    assert "/fix the" in harness.cli("search", "--all", "<b> tag").stdout


@pytest.mark.parametrize("own", [0, 1])
def test_an_opencode_fork_counts_only_what_it_added(harness, own):
    def message(role, time, **keys):
        info = {"id": f"m{time}", "role": role, "time": {"created": time}}
        return {"info": info | keys, "parts": [{"type": "text", "text": f"At {time}."}]}

    reply = {"providerID": "p", "modelID": "m", "finish": "stop", "tokens": {"output": 20}}
    turns = [[message("user", at), message("assistant", at + 1, **reply)] for at in (10, 30)]
    info = {"id": "ses_fork", "title": "t", "directory": "/app", "time": {"created": 20}}
    export = {"info": info, "messages": turns[0] + turns[1] * own}
    path = harness.write("fork.json", json.dumps(export))
    harness.cli("import", path)
    fork = harness.cli("fork", path).stdout.strip()
    for log in (harness.log(str(path)), harness.log("ses_fork")):
        assert len(prompts(log)) == 1 + own and log.summary.usage.output == 20 * own
        log.assert_clean_audit()
    harness.log(fork).assert_clean_audit()
    assert harness.cli("usage", "--json").json["total"]["requests"] == own


def test_a_fork_of_a_compacted_rollout_keeps_the_prompts_that_codex_kept(harness):
    rows = t.rollout()
    kept = [rows[1]["payload"], rows[2]["payload"], {"role": "user", "content": "In short."}]
    rows.append(t.codex("compacted", message="In short.", replacement_history=kept))
    fork = harness.cli("fork", t.saved(harness.root / "r.jsonl", rows)).stdout.strip()
    mock = harness.mock({"when": "Sure?", "replies": ["Sure."]})
    harness.cli("resume", fork, "Sure?", "-m", "openai/mock")
    sent = mock.requests[0].body
    assert [sent.count(text) for text in (b"List it.", b"In short.", b"One file.")] == [1, 1, 0]
