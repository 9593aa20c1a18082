"""`--events` prints what `tail --json` prints, while it happens."""

import json
import os
import signal

import pytest

from support import subagents, workflows
from support.harness import call, until
from wakeline.events import vocabulary as v
from wakeline.events.store import Store
from wakeline.runtime.session.log import Observers, Session, Watcher

LONG = "word " * 60_000  # This is more than a pipe holds.


def tailed(harness):
    return harness.cli("tail", "last", "-n", 9999, "--json").stdout.splitlines()


def by_session(lines):
    return sorted(lines, key=lambda line: json.loads(line)["session"])


def test_a_run_with_a_child_and_its_resume(harness):
    subagents.configure(harness)
    parent = subagents.parent(subagents.sub("a"), "Done \u202e.", "Again.")
    ran = harness.cli(
        "run", "Go.", "--events", "-m", harness.script([parent, subagents.child("a", "Seen.")])
    )
    first = ran.stdout.splitlines()
    assert by_session(first) == by_session(tailed(harness))
    assert len({json.loads(line)["session"] for line in first}) == 2
    assert "Done" in ran.stderr
    *later, last = harness.cli("resume", "last", "More.", "--events", "--json").stdout.splitlines()
    assert by_session(first + later) == by_session(tailed(harness))
    assert json.loads(last)["answer"] == "Again." and "type" not in json.loads(last)


def test_a_workflow_prints_its_first_events_and_not_its_answer(harness):
    workflows.define(workflows.repository(harness), {"work": {"type": "task"}})
    model = harness.script([workflows.finish()])
    lines = harness.cli("start", "flow", "Go.", "-m", model, "--events").stdout.splitlines()
    assert json.loads(lines[0])["seq"] == 0
    assert by_session(lines) == by_session(tailed(harness))


@pytest.mark.slow
def test_a_call_is_printed_before_it_ends_and_the_pipe_may_close(harness):
    model = harness.script([subagents.after("go"), "Done."])
    host = harness.spawn("run", "Go.", "-m", model, "--events")
    assert next(line for line in host.stdout if json.loads(line)["type"] == "tool/call")
    harness.log().assert_event("tool/call")
    host.stdout.close()
    harness.write("go")
    assert host.wait(20) == 0
    harness.log().assert_succeeded()


def stalled(harness, *replies):
    model = harness.script([call("write", file_path="a", content=LONG), *replies])
    host = harness.spawn("run", "Go.", "-m", model, "--events")
    subagents.logged(harness, "tool/result")
    return host


def test_a_stalled_reader_holds_up_nothing_and_loses_nothing(harness):
    host = stalled(harness, "Done.")
    until(lambda: harness.log().status == "completed")
    assert host.stdout.read().decode().splitlines() == tailed(harness)
    assert host.wait(20) == 0


@pytest.mark.slow
def test_a_signal_ends_the_command_although_the_reader_is_stalled(harness):
    host = stalled(harness, {"hang": True})
    host.send_signal(signal.SIGTERM)
    assert host.wait(20) == 130
    harness.log().assert_status("cancelled")
    harness.log().assert_clean_audit()


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")
def test_a_full_disk_is_an_error_after_the_session_has_ended(harness):
    with open("/dev/full", "wb") as full:
        host = harness.spawn("run", "Go.", "-m", harness.script(["Done."]), "--events", stdout=full)
    assert b"error: cannot write the events: No space" in host.stderr.read()
    assert host.wait(20) == 1
    harness.log().assert_succeeded()


def test_an_event_that_is_never_committed_is_never_announced(harness):
    heard = []

    class Listener(Watcher):
        def on_commit(self, session_id, events):
            heard.extend(event.type for event in events)

    store, observers = Store(harness.home / "sessions"), Observers([Listener()])
    with Session.create(store, "s", harness.workspace, observers) as session:
        session.append(v.TurnStart(1))
        session.commit()
        session.append(v.StepStart(1, 1))
    assert heard == ["turn/start"] == [event["type"] for event in harness.log("s").events()]
