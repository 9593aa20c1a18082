"""Real dsh is the judge of the format."""

import json
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from support import transcripts
from support.asking import FORMAT, ask, open_question, parked_chat, propose
from support.faults import FAULTS
from support.harness import call, until
from support.logs import frame, frames_of, save, text_of
from support.peers import Judge, missing
from support.snapshots import turn
from support.workflows import define, start
from wakeline.events.changes import Changes
from wakeline.events.store import project_key

pytestmark = pytest.mark.interop


@pytest.fixture
def dsh(harness):
    harness.workspace = harness.workspace / "caf\u00e9 dir"
    harness.workspace.mkdir()
    return Judge(harness)


def busy_session(harness):
    harness.write("lib/AGENTS.md", "Deep rule.")
    reads = [call("read", file_path="lib/AGENTS.md"), call("read", file_path="missing")]
    harness.mock(
        [
            {"reasoning": "Hmm.", "calls": reads, "error": {"times": 1, "retry_after": 0}},
            call("write", file_path="a.txt", content="one\u2028two"),
            call("bash", command="echo from-wakeline"),
            call("todo_write", todos=[{"content": "x", "status": "pending"}]),
            {"name": "write", "arguments": '{"cut'},
            "Done.",
        ]
    )
    harness.cli("run", "Go.", "-m", "anthropic/m")
    return harness.log()


def test_dsh_resumes_our_log_twice_and_then_we_do(harness, dsh):
    log = busy_session(harness)
    assert b"from-wakeline" in dsh.resume_twice(log.id).requests[-1].body
    harness.mock([{"when": "Back.", "replies": [call("glob", pattern="*"), "Welcome."]}])
    assert harness.cli("resume", log.id, "Back.", "-m", "openai/m", "--json").json["turns"] == 4
    dsh.resume_twice(log.id)


def test_dsh_resumes_a_log_with_snapshots_an_undo_and_a_refused_write(harness, dsh):
    steps = [call("read", file_path="missing"), call("bash", command="touch made")]
    turn(harness, *steps, call("write", file_path="a.txt", content="A"))
    harness.cli("undo")
    harness.write("mine.txt")
    log = turn(harness, call("write", file_path="a.txt", content="B"), prompt="More.")
    assert log.results[-1].is_error
    harness.cli("redo")
    assert b"wakeline undo" in dsh.resume_twice(log.id).requests[-1].body
    harness.cli("undo", log.id)
    assert not (harness.workspace / "made").exists()


def test_dsh_resumes_a_log_with_a_refused_host(harness, dsh):
    harness.configure(network=["listed.test"])
    log = turn(harness, call("bash", command="url=http://other.test; curl -s $url"))
    assert [data["host"] for data in log.data("host-contacted")] == ["other.test"]
    assert b"refused other.test" in dsh.resume_twice(log.id).requests[-1].body
    turn(harness, prompt="More.").assert_clean_audit()


@pytest.mark.parametrize("is_killed", [False, True])
def test_dsh_resumes_a_log_with_background_jobs(harness, dsh, is_killed):
    jobs = [call("bash", command=line, run_in_background=True) for line in ("true", "sleep 60")]
    last = call("bash", command="touch up; sleep 60" if is_killed else "touch up; sleep 0.3")
    process = harness.spawn("run", "Go.", "-m", harness.script([jobs, last, "Done."]))
    until((harness.workspace / "up").exists)
    process.kill() if is_killed else None
    process.wait()
    dsh.resume_twice(harness.log().id)
    log = turn(harness, prompt="More.")
    log.assert_message("tool-jobs", "sleep 60")
    dsh.resume_twice(log.id)


@pytest.mark.parametrize("ending", ["killed", "killed and mended", "cancelled"])
def test_dsh_resumes_a_log_that_was_interrupted(harness, dsh, ending):
    slow = call("bash", command="touch up; until [ -e go ]; do sleep 0.05; done")
    process = harness.spawn("run", "Go.", "-m", harness.script([[slow, slow], "Done."]))
    until((harness.workspace / "up").exists)
    process.send_signal(signal.SIGINT if ending == "cancelled" else signal.SIGKILL)
    process.wait()
    harness.write("go")
    if ending == "killed and mended":
        harness.cli("resume", "last")
    dsh.resume_twice(harness.log().id)


def test_we_resume_a_log_of_dsh(harness, dsh):
    harness.write("AGENTS.md", "Be brief.")
    dsh.run("Start.", [call("bash", command="echo from-dsh", description="Say it"), "Said."])
    mock = harness.mock(
        [{"when": "Ours.", "replies": [call("read", file_path="AGENTS.md"), "Ok."]}]
    )
    summary = harness.cli("resume", "last", "Ours.", "-m", "anthropic/m", "--json").json
    assert (summary["turns"], summary["instructions"]) == (2, ["AGENTS.md"])
    assert b"from-dsh" in mock.requests[0].body
    assert mock.requests[0].body.count(b"Be brief.") == 1
    dsh.resume_twice(summary["id"])


def test_plain_zstd_prints_a_log_as_json_lines(harness):
    if not shutil.which("zstd"):
        missing("zstd is not installed")
    log = busy_session(harness)
    printed = subprocess.run(["zstd", "-dc", log.path], capture_output=True, check=True).stdout
    header, *events = map(json.loads, printed.splitlines())
    assert (header["id"], events) == (log.id, log.events())


@pytest.mark.parametrize("state", ["parked", "answered", "run", "paused"])
def test_dsh_accepts_a_session_that_asked_or_paused(harness, dsh, state):
    reads = [
        call("read", file_path=".env"),
        call("read", file_path="a"),
        call("read", file_path="/a"),
    ]
    harness.play([reads, "Done."], expect=3)
    if state != "parked":
        for question in harness.cli("inbox", "--json").json:
            harness.cli("approve", question["id"], "--note", "fine")
        harness.cli("message", "last", "A word.")
    if state == "run":
        harness.cli("resume", "last")
    if state == "paused":
        harness.cli("resume", "last", "--max-steps", "1", expect=4)
    dsh.resume_twice(harness.log().id)
    assert harness.cli("inbox", "--json").json == []


@pytest.mark.parametrize("state", ["planning", "parked", "approved"])
def test_dsh_resumes_a_session_that_asked_and_planned(harness, dsh, state):
    question = parked_chat(harness, [ask(FORMAT), "Noted.", propose(), "Done."])
    harness.cli("approve", question["id"], "--answer", "2: gzipped")
    harness.cli("resume", "last", "--plan")
    if state != "planning":
        harness.cli("resume", "last", "Plan it.", expect=3)
    if state == "approved":
        harness.cli("approve", open_question(harness)["id"], "--resume")
    body = dsh.resume_twice(harness.log().id).requests[-1].body
    assert b"gzipped" in body and b"Plan mode is on" in body
    log = turn(harness, call("write", file_path="a", content=""), prompt="More.")
    assert log.results[-1].is_error == (state != "approved")


@pytest.mark.parametrize("fault", FAULTS)
def test_dsh_resumes_a_repaired_log(harness, dsh, fault):
    log = busy_session(harness)
    log.path.write_bytes(FAULTS[fault](log.path))
    assert harness.cli("repair", log.id, "--apply", "--json").json["applied"]
    dsh.resume_twice(log.id)


@pytest.mark.parametrize(
    "sample", ["0.1.1rc1/compaction", "0.1.5rc1/compaction", "0.2.1rc2/compaction"]
)
def test_dsh_resumes_its_own_logs_of_any_age_once_a_lost_frame_is_repaired(
    harness, dsh, sample, samples
):
    (source,) = samples(f"dsh/{sample}/**/*.zstd")
    header = json.loads(text_of(source).partition(b"\n")[0]) | {"cwd": str(harness.workspace)}
    _, *parts = frames_of(source)
    parts[len(parts) // 3] = b"\0" * 99
    folder = harness.home / "sessions" / project_key(header["cwd"]) / header["id"]
    save(folder, frame(header), *parts, name=source.name)
    harness.cli("repair", header["id"], "--apply")
    dsh.resume_twice(header["id"])


@pytest.mark.parametrize("source", ["ours", "0.1.1rc1/tools", "0.1.5rc1/compaction"])
def test_dsh_resumes_a_fork(harness, dsh, source, samples):
    path = busy_session(harness).path if source == "ours" else samples(f"dsh/{source}/**/*.zstd")[0]
    cut = harness.log(str(path)).events("tool/call")[-1]["seq"]
    dsh.resume_twice(harness.cli("fork", path, "--at", cut, "--json").json["id"])


def test_dsh_resumes_a_parent_of_ours(harness, dsh):
    script = [
        {"session": "You are the subagent", "replies": ["Child's word."]},
        {
            "when": "Go.",
            "replies": [
                call("subagent", name=n, template="t", prompt="Do.", run_in_background=n == "b")
                for n in "ab"
            ]
            + ["One.", "Two."],
        },
    ]
    path = harness.script(script).removeprefix("script/")
    harness.configure(
        templates=[{"id": "t", "name": "T", "description": "", "provider": "script", "model": path}]
    )
    log = harness.play(script)
    log.assert_children("a", "b")
    assert dsh.resume_twice(log.id).requests[-1].body.count(b"Child's word.") == 2


@pytest.mark.parametrize("command", ["fork", "import"])
def test_dsh_resumes_a_claude_transcript(harness, command):
    rows = [row | {"cwd": str(harness.workspace)} for row in transcripts.conversation()]
    rows += [transcripts.typed("In short.", isCompactSummary=True)] * (command == "import")
    harness.cli(command, transcripts.saved(harness.root / "t.jsonl", rows))
    mock = Judge(harness).resume_twice(harness.log().id)
    kept = b"In short." if command == "import" else b"All seen."
    assert any(kept in request.body for request in mock.requests)


def test_dsh_opens_the_log_of_a_run(harness):
    branch = {"type": "code", "command": "sleep 0.2"}
    define(harness, {"fan": {"type": "parallel", "branches": ["a", "b"]}, "a": branch, "b": branch})
    run = start(harness, [])
    for prompt in ("First.", "Second."):
        Judge(harness).run(prompt, {"when": prompt, "replies": ["Yes."]}, session=run.id)
    assert harness.log().ends == ["completed"] * 3


def test_dsh_resumes_in_a_store_that_a_server_watches(harness, dsh):
    with closing(Changes(harness.home / "sessions", wakes=True)) as changes:
        log = busy_session(harness)
        assert changes.take()
        assert b"from-wakeline" in dsh.resume_twice(log.id).requests[-1].body
