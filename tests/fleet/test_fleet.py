"""Submitting to real workers, through real Temporal and PostgreSQL."""

import asyncio
import re
import socket
import time
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest

from support.fleet import ending
from support.harness import call, rule, until
from support.images import picture
from support.workflows import at, finish
from wakeline.events.mailbox import Mail
from wakeline.events.messages import Source
from wakeline.events.vocabulary import UserMessage

pytestmark = pytest.mark.interop


def submit(fleet, *arguments):
    """Return the command's process and its session."""
    process = fleet.client.spawn(*arguments, "--fleet", "--json")
    line = process.stderr.readline().decode()
    assert "is in the fleet's queue" in line, line + process.stderr.read().decode()
    return process, line.split()[0]


def test_a_session_waits_without_a_worker_and_goes_on_when_it_is_answered_or_resumed(fleet):
    write = {"calls": [call("bash", command="echo x >> count")]}
    fleet.mock(
        [
            rule("Private words", write, "Counted."),
            rule("More", "Heard."),
            at("fix", call("write", file_path="fixed", content="mended\n"), finish()),
        ]
    )
    worker = fleet.worker(gate_policies={"bash": "ask"}, test_command="true")

    asking, session = submit(fleet, "run", "Private words.", "--max-steps", 1)
    assert b"has no worker yet" in asking.stderr.readline()
    worker.start(jobs=1, wait=False)
    code, summary = ending(asking)
    assert (code, summary["status"]) == (3, "waiting")
    assert fleet.workflow(session)[0] == "RUNNING"

    # The only slot is free for another task. Its cause quotes the task, and Temporal must not.
    refused = fleet.client.cli("run", "More.", "--role", "private-role", "--fleet", expect=1)
    assert "unknown role `private-role`" in refused.stderr
    other = refused.stderr.split()[0]
    assert worker.output.count(f"{other}: taken") == 1
    assert "failed: unknown role `private-role`" in fleet.cli("show", other).stdout
    again = fleet.client.cli("resume", other, "--role", "coder", "--fleet")
    assert again.stdout == "Heard.\n"

    fleet.cli("approve", summary["questions"][0]["id"])
    until(lambda: fleet.workflow(session)[0] == "COMPLETED")
    assert fleet.log(session).status == "paused"
    resumed = fleet.cli("resume", session, "--max-steps", 5, "--json").json
    assert (resumed["answer"], resumed["files_changed"]) == ("Counted.", ["count"])

    assert "of yours" not in fleet.cli("changes", "last").stderr
    fleet.client.cli("resume", other, "More.", "--fleet")
    merged = fleet.cli("merge", session).stderr
    assert ' --root "$WAKELINE_DATABASE_URL"` reverses that' in merged and "yours" not in merged
    last = fleet.cli("show", "last", "--json")
    assert (last.json["id"], last.stderr) == (other, "")

    fleet.cli("message", session, "More.")  # Its workflow has ended.
    until(lambda: fleet.log(session).summary.answer == "Heard.")
    fleet.log(session).assert_clean_audit()
    history = fleet.workflow(session)[1] + fleet.workflow(other)[1]
    assert session.encode() in history and b"waiting" in history and b"failed" in history
    assert not re.search(rb"(?i)private|dummy|echo|Counted|project\.git", history)

    run = fleet.client.cli("start", "fix", "Mend.", "--fleet", "--json", expect=3).json
    fleet.cli("approve", run["questions"][0]["id"])  # the test command
    until(lambda: worker.output.count(f"{run['id']}: waiting") == 2)
    assert "+mended" in fleet.client.cli("resume", run["id"], "--fleet", expect=3).stderr


def test_a_task_outlasts_a_git_outage_and_mail_that_cannot_be_logged_wakes_it_once(fleet):
    from wakeline.fleet.submissions import Submissions  # Most test processes need no psycopg.

    fleet.mock([rule("Look", "Seen.")])
    worker, database = fleet.worker(), fleet.database
    image = fleet.client.root / "shot.png"
    image.write_bytes(picture())
    running, session = submit(fleet, "run", "Look.", "--image", image)
    away = fleet.repository.rename(fleet.repository.with_name("away"))
    worker.start()
    until(lambda: "cannot clone" in worker.output)
    time.sleep(2)  # the length of the outage
    away.rename(fleet.repository)
    assert ending(running)[1]["status"] == "completed"
    until(lambda: f"{session}: completed" in worker.output)
    assert database.blobs(session, "attachments/")
    assert not list(worker.harness.home.glob("fleet/*/attachments/*/*/*"))

    def post():
        """Return whether the mail is still pending once the workflow has nothing more to do."""
        taken = worker.output.count(": taken")
        receipt = database.post(log, Mail(message=UserMessage.of("More.", Source("user"))))
        until(lambda: worker.output.count(": taken") > taken, 60)
        until(lambda: not database.due() and fleet.workflow(session)[0] == "COMPLETED", 60)
        assert Submissions(database).entries([session])[session].status == "failed"
        assert database.query("SELECT wakes_requested FROM wakeline.trees") == [(next(posts),)]
        return database.is_pending(receipt)

    log, posts = Path(fleet.log(session).summary.path), count(1)
    database.query("UPDATE wakeline.submissions SET body = %s", [b'{"from_a_newer_client": 1}'])
    assert not post()
    database.query("UPDATE wakeline.submissions SET failures = 2")  # Only the last try is left.
    database.query("UPDATE wakeline.frames SET data = 'damaged'")
    assert post()


def test_a_worker_keeps_no_slot_for_a_session_that_it_cannot_host(tmp_path, monkeypatch):
    from wakeline.events.postgres import Database
    from wakeline.fleet import session_host, worker

    def cancelled():
        raise asyncio.CancelledError

    async def in_thread(work):
        await asyncio.wait_for(worker._in_thread(work), 30)

    with pytest.raises(RuntimeError, match="CancelledError"):
        asyncio.run(in_thread(cancelled))

    monkeypatch.setattr(session_host, "_PING_PATIENCE", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Database(f"postgresql://127.0.0.1:{closed.getsockname()[1]}/x", tmp_path) as database:
            host = session_host.SessionHost(database, None, None, "s", datetime.now(UTC))
            with pytest.raises(session_host.Unfinished, match="cannot reach the database"):
                asyncio.run(in_thread(lambda: host.run(cancels=False)))
