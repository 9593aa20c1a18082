"""Submitting to real workers, through real Temporal and PostgreSQL."""

import re

import pytest

from support.fleet import ending
from support.harness import call, rule, until

pytestmark = pytest.mark.interop


def submit(fleet, *arguments):
    """Return the command's process and its session."""
    process = fleet.client.spawn(*arguments, "--fleet", "--json")
    line = process.stderr.readline().decode()
    assert "is in the fleet's queue" in line, line + process.stderr.read().decode()
    return process, line.split()[0]


def test_a_session_waits_without_a_worker_and_goes_on_when_it_is_answered_or_resumed(fleet):
    write = {"calls": [call("bash", command="echo x >> count")]}
    fleet.mock([rule("Private words", write, "Counted."), rule("More", "Heard.")])
    worker = fleet.worker(gate_policies={"bash": "ask"}).start(jobs=1, wait=False)

    asking, session = submit(fleet, "run", "Private words.", "--max-steps", 1)
    code, summary = ending(asking)
    assert (code, summary["status"]) == (3, "waiting")
    assert fleet.workflow(session)[0] == "RUNNING"

    # The only slot is free for another task. Its cause quotes the task, and Temporal must not.
    refused = fleet.client.cli("run", "More.", "--role", "private-role", "--fleet", expect=1)
    assert "unknown role `private-role`" in refused.stderr
    other = refused.stderr.split()[0]
    assert worker.output.count(f"{other}: taken") == 1
    again = fleet.client.cli("resume", other, "--role", "coder", "--fleet")
    assert again.stdout == "Heard.\n"

    fleet.cli("approve", summary["questions"][0]["id"])
    until(lambda: fleet.workflow(session)[0] == "COMPLETED")
    assert fleet.log(session).status == "paused"
    resumed = fleet.cli("resume", session, "--max-steps", 5, "--json").json
    assert (resumed["answer"], resumed["files_changed"]) == ("Counted.", ["count"])

    fleet.cli("message", session, "More.")  # Its workflow has ended.
    until(lambda: fleet.log(session).summary.answer == "Heard.")
    fleet.log(session).assert_clean_audit()
    history = fleet.workflow(session)[1] + fleet.workflow(other)[1]
    assert session.encode() in history and b"waiting" in history and b"failed" in history
    assert not re.search(rb"(?i)private|dummy|echo|Counted|project\.git", history)
