"""Runs the commands of docs/guides/fleet.md as they are written, on free ports."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack

import pytest

from support.harness import rule, until
from support.manual import add_git_identity, blocks, section, shell
from support.peers import missing
from support.postgres import PROGRAMS, free_port

pytestmark = pytest.mark.interop

PAGE = "guides/fleet.md"


def removal_of(session):
    [statement] = blocks(section(PAGE, "Operating"), "sql")
    return statement.replace("SESSION", session)


def test_the_first_fleet_runs_a_task_and_an_operator_backs_it_up_and_removes_it(harness):
    if not (PROGRAMS / "temporal").exists():
        missing("Temporal and PostgreSQL are not installed; run `make fleet`")
    ports = {port: str(free_port()) for port in ("7233", "5544", "8400")}
    servers, worker, task = (
        re.sub("|".join(ports), lambda found: ports[found[0]], block)
        for block in blocks(section(PAGE, "A fleet on one machine"))
    )
    harness.env["PATH"] = f"{PROGRAMS.resolve()}:{harness.env['PATH']}"
    add_git_identity(harness)

    with ExitStack() as stack:
        # As root, the servers run as `nobody`, who cannot enter pytest's folders.
        folder, user = stack.enter_context(tempfile.TemporaryDirectory()), {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        env = harness.env | {"HOME": folder}
        stop = [PROGRAMS.resolve() / "pg_ctl", "-D", "postgres", "-m", "immediate", "stop"]
        stack.callback(subprocess.run, stop, cwd=folder, env=env, **user)
        stack.enter_context(shell(servers, folder, env, harness.root / "servers", **user))

        work, output = harness.workspace, harness.root / "output"
        said = stack.enter_context(shell(worker + task, work, harness.env, output))
        assert (work / "project" / "hello.txt").read_text() == "hello\n"
        assert re.search(r"^\d+@\S+ +\d+ s ago$", said, re.MULTILINE)

        url = re.search(r"postgresql://\S+", worker)[0]
        [session] = harness.cli("ls", "--root", url, "--json").json

        def run(program, *words):
            command = [PROGRAMS / program, "--dbname", url, *words]
            ran = subprocess.run(command, env=harness.env, capture_output=True)
            assert ran.returncode == 0, ran.stderr.decode()
            return ran.stdout

        backup = re.search(r"`(pg_dump .*?)`", section(PAGE, "Operating"))[1].split()
        (dump := harness.root / "dump.sql").write_bytes(run(*backup))
        # The merge woke the session, and the statement keeps it until the worker is done.
        name = session["id"].encode()
        until(lambda: name in run("psql", "-c", removal_of(session["id"])), 60)
        assert name not in run(*backup)
        shutil.rmtree(harness.home / "fleet")
        assert harness.cli("ls", "--root", url, "--json").json == []

        run("psql", "-c", "CREATE DATABASE restored")
        url = url.removesuffix("postgres") + "restored"
        run("psql", "-v", "ON_ERROR_STOP=1", "-f", dump)
        assert "+hello" in harness.cli("changes", session["id"], "--root", url).stdout


def test_the_removal_keeps_a_session_that_is_held_or_has_a_message_to_answer(fleet):
    fleet.mock([rule("First", "Done."), rule("Second", "Heard.")])
    worker, database = fleet.worker().start(), fleet.database
    session = fleet.client.cli("run", "First.", "--fleet", "--json").json["id"]
    until(lambda: fleet.workflow(session)[0] == "COMPLETED", 60)
    worker.process.terminate()
    worker.process.wait()

    def is_kept():
        database.query(removal_of(session))
        return database.query("SELECT root FROM wakeline.trees") == [(session,)]

    with database.take(session):
        assert is_kept()
    fleet.cli("message", session, "Second.")  # Its row stays `ended` until a worker sees this.
    assert is_kept()

    worker.start()
    until(lambda: fleet.log(session).summary.answer == "Heard.", 60)
    until(lambda: not is_kept(), 60)
    assert database.query("SELECT session FROM wakeline.submissions") == []
