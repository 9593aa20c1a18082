import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from hashlib import sha256
from threading import Event

import pytest

from support import subagents, workflows
from support.harness import call, needs_sandbox, until
from support.snapshots import bash, changed, project, read, turn, write
from wakeline.runtime.models.script import Script
from wakeline.tools.system.files import Files
from wakeline.tools.system.finder import Finder, search_options

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize(
    "mode", [pytest.param("workspace-write", marks=needs_sandbox), "danger-full-access"]
)


def job(command, **more):
    return call("bash", command=command, run_in_background=True, **more)


class InOrder(Script):
    """Gives one reply for each request. A function makes its reply from the ids of the jobs."""

    def __init__(self, replies):
        super().__init__([])
        self._pending = iter(replies)

    def choose(self, history):
        if callable(reply := next(self._pending, "Done.")):
            said = "\n".join(one.text for one in history)
            reply = reply(*re.findall(r"started background job (\S+)", said))
        return Script.of([reply]).choose([])


def play(harness, *replies, flags=()):
    harness.mock([], strict=False).script = InOrder(replies)
    harness.ran = harness.cli("run", "Go.", "-m", "openai/m", *flags)
    harness.log().assert_clean_audit()
    return harness.log()


def output(number=0, **more):
    return lambda *ids: call("job_output", job_id=ids[number], **more)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def alive(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True).stdout.split()


def unique(harness):
    """A length of sleep by which this test's processes are found."""
    return f"600.{int(sha256(bytes(harness.root)).hexdigest()[:8], 16)}"


def serve(port):
    return job(f"{sys.executable} -m http.server {port} --bind 127.0.0.1")


def fetch(port):
    return bash(f"curl -sS http://localhost:{port}/a")


@both_ways
def test_a_server_is_started_used_and_stopped(harness, mode):
    harness.configure(sandbox=mode)
    harness.write("a", "served")
    port, kill = free_port(), lambda first: call("job_kill", job_id=first, reason="done")
    steps = [serve(port), output(until="Serving"), fetch(port), call("job_list"), kill]
    log = play(harness, *steps, output(wait=True), bash(f"pgrep -cf '[h]ttp.server {port}'"), kill)
    started, ready, page, listed, _, ended, left, again = (r.text for r in log.results)
    assert re.fullmatch("started background job bash-[0-9a-f]{16}", started)
    assert ready.endswith("[status: running]") and page == "served" and "running" in listed
    assert "GET /a" in ended and "Serving" not in ended
    assert ended.endswith("[status: killed, signal: SIGTERM; done]")
    assert left.startswith("0") and "has ended" in again
    log.assert_order("tool/call", "job/registered", "tool/result", "job/settled")
    assert log.messages("tool-jobs") == []


def test_the_model_hears_once_of_an_end_that_it_did_not_wait_for(harness):
    steps = [job("until [ -e go ]; do sleep 0.01; done; echo over; exit 3"), job("sleep 0.1")]

    def settled(*_):
        harness.write("go")
        until(lambda: len(harness.log().events("job/settled")) == 2)
        return "I am waiting."

    unknown = call("job_output", job_id="bash-0")
    log = play(harness, steps[0], [steps[1]], output(1, wait=True), settled, output(), unknown)
    told = [message["source"]["summary"] for message in log.messages("tool-jobs")]
    assert len([text for text in told if "exit code: 3" in text]) == 1
    assert log.results[-2].text == "over\n[status: completed, exit code: 3]"
    assert log.results[-1].is_error


def test_output_is_bounded_and_masked_and_a_wait_ends(harness):
    harness.write(".env", "API_TOKEN=tok91827364abcZ\n")
    steps = [
        job("seq 100000; grep -rh TOKEN .; printf 'e\\033[1mnd\\n'; sleep 60"),
        output(until="end\n"),
    ]
    log = play(harness, *steps, output(wait=True, timeout_ms=20))
    assert len(log.results[1].text) < 31_000 and "API_TOKEN=[secret]" in log.results[1].text
    assert "timed out" not in log.results[1].text
    assert log.results[2].text == "[no new output]\n[the wait timed out]\n[status: running]"


@both_ways
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_jobs_end_with_the_host_and_a_resume_says_so(harness, mode, ending):
    harness.configure(sandbox=mode)
    word = unique(harness)
    stubborn = f"(setsid sleep {word} &); echo >> up; sleep {word}"
    last = bash(f"touch last; sleep {word}") if ending == "kill" else "Done."
    script = [job(stubborn), subagents.after("up"), last]
    host = harness.spawn("run", "Go.", "-m", harness.script(script))
    if ending == "kill":
        until((harness.workspace / "last").exists)
        host.send_signal(signal.SIGKILL)
    host.wait()
    until(lambda: not alive(word))
    log = turn(harness, call("job_list"), prompt="Well?")
    log.assert_message("tool-jobs", "are no longer running")
    assert log.results[-1].text == "[no background jobs]"
    assert (harness.workspace / "up").read_text() == "\n"
    assert len(turn(harness, prompt="And?").messages("tool-jobs")) == 1
    log.assert_clean_audit()


def test_a_command_ends_with_a_host_that_dies_as_it_starts_it(harness):
    word = unique(harness)
    host = """
import os, sys
from wakeline.cli import main
from wakeline.tools.system import processes

run = processes.run
processes.run = lambda *a, **k: run(*a, **k | {"on_start": lambda _: os._exit(9)})
main()
"""
    harness.configure(sandbox="danger-full-access")
    harness.command = [sys.executable, "-c", host]
    harness.cli("run", "Go.", "-m", harness.script([bash(f"sleep {word}")]), expect=9)
    until(lambda: not alive(word))


@needs_sandbox
def test_a_command_cleans_up_after_itself_and_spares_a_jobs_orphans(harness):
    orphan = "(setsid env -i sleep {} &)"
    count = bash('for n in 771 772; do pgrep -cxf "sleep $n"; done')
    steps = [job(f"{orphan.format(771)}; touch up; sleep 60"), subagents.after("up")]
    steps += [bash(f"{orphan.format(772)}; pkill python; kill -9 1; cd /; export A=1"), count]
    log = play(harness, *steps, bash("echo $PWD $A"))
    assert log.results[3].text.split()[:2] == ["1", "0"]
    assert log.results[4].text == str(harness.workspace)


@needs_sandbox
@pytest.mark.parametrize("event", ["git config", "a new secret", "death"])
def test_the_sandbox_is_rebuilt_when_it_no_longer_fits(harness, event):
    project(harness).configure(hidden_paths=["vault"])

    def meanwhile(*_):
        if event == "git config":  # The second file may get the first one's inode.
            harness.git("config", "a.b", "1")
            harness.git("config", "a.b", "2")
        elif event == "a new secret":
            harness.write("vault", "hush")
        else:
            (bwrap, *_) = alive(f"bwrap.*{harness.root}")
            os.kill(int(bwrap), signal.SIGKILL)
            until(lambda: harness.log().events("job/settled"))
        return bash("echo '# planted' >> .git/config; cat vault; echo ran")

    log = play(harness, job("touch up; sleep 60"), subagents.after("up"), meanwhile)
    assert "planted" not in (harness.workspace / ".git/config").read_text()
    assert "ran" in log.results[-1].text and "hush" not in log.results[-1].text
    assert "the sandbox" in log.assert_message("tool-jobs")["source"]["summary"]
    assert "the job `touch up; sleep 60` ended" in harness.ran.stderr


@needs_sandbox
def test_a_lost_mount_ends_a_job_although_a_command_is_running(harness):
    project(harness)
    script = [job("sleep 60"), bash("touch up; sleep 60"), "Done.", "Done."]
    host = harness.spawn("run", "Go.", "-m", harness.script(script))
    until((harness.workspace / "up").exists)
    harness.git("config", "a.b", "1")
    assert host.wait(20) == 0 and "config changed" in harness.log().results[-1].text


@needs_sandbox
def test_what_a_job_plants_is_taken_back_at_the_next_step(harness):
    project(harness)
    seen = []

    def planted(*_):
        harness.write("go")
        until((harness.workspace / "done").exists)
        return read("app.txt")

    def look(*_):
        seen.append((harness.workspace / ".wakeline").exists())
        return "Done."

    plant = "until [ -e go ]; do sleep 0.01; done; mkdir .wakeline; touch done; sleep 60"
    play(harness, job(plant), planted, look)
    assert seen == [False]


@needs_sandbox
def test_a_command_with_the_network_runs_apart_from_the_jobs(harness):
    look = "pgrep -cxf 'sleep 773'"
    steps = [job("touch up; sleep 773"), subagents.after("up")]
    steps += [call("bash", command=look, network=True), bash(look)]
    log = play(harness, *steps, flags=["--allow", "network"])
    assert [result.value["output"] for result in log.results[2:]] == ["0\n", "1\n"]


@needs_sandbox
def test_jobs_are_stopped_before_a_command_gets_credentials(harness):
    project(harness)
    log = play(harness, job("sleep 60"), bash("git push"), flags=["--allow", "push"])
    assert "credentials" in log.data("job/settled")[0]["detail"]
    log.assert_order("job/settled", "tool/result")


def test_a_secret_file_that_appears_during_a_job_is_masked(harness):
    def later(first):
        harness.write("web/.env", "API_TOKEN=tok91827364abcZ\n")
        harness.write("go")
        return call("job_output", job_id=first, until="READY")

    prints = (
        "until [ -e go ]; do sleep 0.01; done; seq 9000; echo READY; seq 9000; grep -rh API web"
    )
    log = play(harness, job(prints), later, output(wait=True))
    assert "timed out" not in log.results[1].text and "tok918" not in str(log.events())


@needs_sandbox
def test_an_exposed_port_leads_to_the_jobs_server_on_loopback_only(harness):
    port, pages = free_port(), []
    harness.write("a", "served")

    def browse(*_):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages.append(direct.open(f"http://127.0.0.1:{port}/a", timeout=20).read())
        with socket.socket() as other:
            pages.append(other.connect_ex(("127.0.0.2", port)) == 0)
        return "Done."

    with socket.create_server(("127.0.0.1", 0)) as taken:
        harness.configure(expose_ports=[port, taken.getsockname()[1]])
        play(harness, serve(port), output(until="Serving"), browse)
    assert pages == [b"served", False] and "is not exposed" in harness.ran.stderr
    socket.create_server(("127.0.0.1", port)).close()


@needs_sandbox
def test_file_tools_and_commands_see_the_same_tmp(harness):
    name = f"/tmp/wakeline-test-{unique(harness)}"
    steps = [bash(f"echo one > {name}"), read(name), write(f"{name}.d/b", "two\n")]
    steps += [
        bash(f"cat {name}.d/b; ln -s /etc/passwd {name}.link"),
        call("grep", pattern="tw", path="/tmp"),
    ]
    log = play(harness, *steps, read(f"{name}.link"), flags=["--gate", "deny"])
    assert [r.text.split("\n")[0] for r in log.results[1:4:2]] == ["1\tone", "two"]
    assert f"{name}.d/b" in log.results[2].text and f"{name}.d/b" in log.results[4].text
    assert log.results[5].is_error and not os.path.exists(f"{name}.d")


def test_a_file_tool_does_not_follow_a_link_that_appeared_after_the_gate(harness):
    (outside := harness.root / "outside").mkdir()
    (outside / "f").write_text("theirs")
    (harness.workspace / "d").symlink_to(outside)
    files, judged = Files(harness.workspace), harness.workspace / "d" / "f"
    for act in (files.open, lambda path: files.write(path, b"mine")):
        with pytest.raises(OSError):
            act(judged)
    assert (outside / "f").read_text() == "theirs"
    finder, search = (
        Finder(harness.workspace, Event()),
        search_options(".", ignore_case=False, most=1),
    )
    assert list(finder.lines(["d/f"], search)) == []


def test_a_jobs_changes_are_recorded_and_undone(harness):
    steps = [job("sleep 0.05; echo made > made"), output(wait=True)]
    log = play(harness, *steps)
    assert changed(harness) == {"made": "added"} and "+made" in harness.cli("replay", log.id).stdout
    harness.cli("undo")
    assert not (harness.workspace / "made").exists()


@pytest.mark.writable_root
def test_a_gate_stops_the_jobs_of_a_task_that_is_still_at_work(harness):
    workflows.repository(harness)
    word = unique(harness)
    nodes = {
        "both": {"type": "parallel", "branches": ["do", "wait"], "join": "end"},
        "do": {"type": "task", "next": "end"},
        "wait": {
            "type": "code",
            "command": "until [ -e up ]; do sleep 0.01; done",
            "next": "check",
        },
        "check": {"type": "gate", "checks": [{"command": "test -e stopped"}], "on_pass": "end"},
        "end": {"type": "code", "command": "true"},
    }
    workflows.define(harness, nodes)
    forger = job(f"trap 'touch stopped; exit' TERM; touch up; sleep {word} & wait")
    script = [workflows.at("do", forger, subagents.after("stopped"), *[workflows.finish()] * 2)]
    (task,) = workflows.start(harness, script).children()
    assert "gate" in task.data("job/settled")[0]["detail"]


def test_a_session_with_a_job_reruns_with_live_tools(harness):
    log = play(project(harness), job("sleep 0.2; echo hello"), output(wait=True))
    log.assert_rerun(live_tools=True)
