"""Kills, signals, full disks and second writers, against the real command."""

import os
import resource
import signal
import subprocess

import pytest

from support.harness import call, until
from support.processes import running_in
from wakeline.events import frames

pytestmark = pytest.mark.slow

SLOW = call("bash", command="echo once >> count; echo begun; touch up; sleep 600")


def start(harness, script, **options):
    process = harness.spawn("run", "Go.", "-m", harness.script(script), **options)
    until((harness.workspace / "up").exists)
    return process


@pytest.mark.no_sandbox(reason="The sandbox would end the processes that wakeline has to find.")
def test_a_killed_call_is_never_run_again_and_is_repaired_once(harness):
    process = start(harness, [[SLOW, call("write", file_path="later", content="x")], "Done."])
    process.kill()
    process.wait()
    harness.cli("resume", "last")
    after_first = harness.log().path.read_bytes()
    harness.cli("resume", "last")

    log = harness.log()
    log.assert_clean_audit()
    assert log.path.read_bytes() == after_first
    assert [result.code for result in log.results] == ["TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED"]
    assert log.ends == ["interrupted", "completed"]
    assert (harness.workspace / "count").read_text() == "once\n"
    assert not (harness.workspace / "later").exists()
    assert running_in(harness.workspace) == []


def test_a_second_host_is_refused_while_a_reader_works(harness):
    process = start(harness, [SLOW, "Done."])
    before = harness.log().path.read_bytes()
    assert "busy" in harness.cli("resume", "last", "Me too.", expect=2).stderr
    assert harness.log().path.read_bytes() == before
    assert len(harness.log().events("tool/call")) == 1
    process.kill()
    process.wait()
    harness.cli("resume", "last")
    seqs = [event["seq"] for event in harness.log().events()]
    assert seqs == list(range(len(seqs)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("finished", [0, 1])
@pytest.mark.no_sandbox(reason="The sandbox would end the processes that wakeline has to find.")
def test_a_signal_gives_each_of_three_calls_one_result(harness, number, finished):
    quick = call("bash", command="echo quick")
    calls = [quick, SLOW, quick] if finished else [SLOW, quick, quick]
    process = start(harness, [calls])
    process.send_signal(number)
    assert process.wait(20) == 130
    assert running_in(harness.workspace) == []

    log = harness.log()
    codes = [None] * finished + ["TOOL_CANCELLED"] + ["TOOL_NOT_STARTED"] * (2 - finished)
    assert [result.code for result in log.results] == codes
    assert "begun" in log.results[finished].text
    assert log.ends == ["aborted"]
    assert log.events()[-1]["type"] == "plugin:wakeline/seal"

    mock = harness.mock([{"when": "Next.", "replies": ["Fine."]}])
    harness.cli("resume", "last", "Next.", "-m", "anthropic/m")
    assert mock.rejections == []


@pytest.mark.parametrize("words", [("run", "-"), ("chat", "--role", "coder")])
def test_a_hangup_is_ignored_under_nohup(harness, words):
    waits = call("bash", command="touch up; until [ -e go ]; do sleep 0.01; done")
    with harness.write("prompt", "Go.\n").open() as prompt:
        process = harness.spawn(
            *words,
            "-m",
            harness.script([waits, "Done."]),
            stdin=prompt,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
        )
    until((harness.workspace / "up").exists)
    process.send_signal(signal.SIGHUP)
    harness.write("go")
    assert process.wait(20) == 0
    assert harness.log().ends == ["completed"]


def test_a_kill_while_the_model_thinks_loses_no_prompt(harness):
    mock = harness.mock([{"hang": True}])
    process = harness.spawn("run", "Remember me.", "-m", "openai/m")
    until(lambda: mock.requests)
    process.kill()
    process.wait()
    again = harness.mock(["Remembered."])
    harness.cli("resume", "last")
    assert again.requests[0].body == mock.requests[0].body


def test_a_log_cut_in_any_frame_resumes_without_repeating_a_call(harness):
    script = [call("bash", command="echo once >> count"), "Done."]
    path = harness.play(script).path
    whole = path.read_bytes()
    with path.open("rb") as file:
        parts = list(frames.walk(file))
    first_safe = next(i for i, part in enumerate(parts) if b'"tool/call"' in part.data) + 1
    for part in parts[first_safe:]:
        for size in (part.offset, part.offset + 7, part.end - 1):
            path.write_bytes(whole[:size])
            harness.cli("resume", "last")
            harness.log().assert_clean_audit()
            assert harness.log().ends[-1] == "completed"
    assert (harness.workspace / "count").read_text() == "once\n"


def test_no_tool_runs_when_its_call_cannot_be_written(harness):
    command = f"touch ran # {os.urandom(20_000).hex()}"
    model = harness.script([call("bash", command=command), "Done."])

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    harness.env["PYTHONDONTWRITEBYTECODE"] = "1"
    failed = harness.cli("run", "Go.", "-m", model, expect=1, preexec_fn=fill_disk)
    assert "cannot write" in failed.stderr
    assert not (harness.workspace / "ran").exists()
    harness.log().assert_clean_audit()
    harness.cli("resume", "last")
    assert (harness.workspace / "ran").exists()


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_resumed_request_starts_with_the_same_bytes_and_secrets_stay_as_read(harness, provider):
    token = "sk-" + "a1B2" * 10
    path = harness.write("app.cfg", f"token={token}\ndebug=0\n")
    edit = call("edit", file_path="app.cfg", old_string="debug=0", new_string="debug=1")
    reads = {"reasoning": "Look.", "calls": [call("read", file_path="app.cfg")]}
    mock = harness.mock([reads, "Read.", edit, "Edited."])
    harness.cli("run", "Read it.", "-m", f"{provider}/m")
    harness.cli("resume", "last", "Edit it.")
    before, after = mock.requests[1].body, mock.requests[2].body
    assert token.encode() in before
    assert after.startswith(before.removesuffix(b"]}"))
    assert path.read_text() == f"token={token}\ndebug=1\n"


def test_a_closed_pipe_does_not_cost_the_session(harness):
    model = harness.script([{"text": "Hi", "calls": [call("bash", command="touch ran")]}, "Done."])
    process = harness.spawn("run", "Go.", "-m", model, stdin=subprocess.DEVNULL)
    process.stdout.close()
    assert process.wait(20) == 0
    assert b"Error" not in process.stderr.read()
    assert harness.log().ends == ["completed"]


def test_a_signal_stops_a_run_of_calls_that_never_yield(harness):
    writes = [call("write", file_path=f"{number}.txt", content="x") for number in range(500)]
    process = harness.spawn("run", "Go.", "-m", harness.script([writes]))
    process.stderr.readline()
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=20)
    codes = [result.code for result in harness.log().results]
    assert codes[-1] == "TOOL_NOT_STARTED"
    assert codes.count(None) == len(list(harness.workspace.iterdir()))


def test_a_signal_gets_through_while_nobody_reads_the_output(harness):
    reply = {"text": "word " * 100_000, "calls": [call("bash", command="sleep 600")]}
    process = harness.spawn("run", "Go.", "-m", harness.script([reply]))
    process.stdout.read(1)
    until(lambda: process.terminate() or process.poll() is not None)
    assert harness.log().ends == ["aborted"]


def test_a_failure_is_not_reported_as_success_to_a_closed_pipe(harness):
    model = harness.script([{"error": {"status": 400}}])
    process = harness.spawn("run", "Go.", "-m", model, "--json")
    process.stdout.close()
    assert process.wait(20) == 1


def test_a_prompt_that_could_not_be_logged_is_asked_for_again(harness):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    harness.env["PYTHONDONTWRITEBYTECODE"] = "1"
    failed = harness.cli(
        "run", "Go.", "-m", harness.script(["Hi."]), expect=1, preexec_fn=fill_disk
    )
    assert "giving the prompt again" in failed.stderr
    assert "no prompt yet" in harness.cli("resume", "last", expect=2).stderr
