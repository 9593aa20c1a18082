"""Runs the commands of docs/fleet.md as they are written, on free ports."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from support.harness import until
from support.peers import missing
from support.postgres import PROGRAMS, free_port

pytestmark = pytest.mark.interop

PAGE = (Path(__file__).parents[2] / "docs" / "fleet.md").read_text()


def blocks(heading, language="sh"):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


@contextmanager
def shell(script, folder, env, output, **user):
    """Run a script to its end. What it started in the background lasts until the block ends."""
    with output.open("wb") as file:
        process = subprocess.Popen(
            ["bash", "-ec", script],
            **{"cwd": folder, "env": env, "stdout": file, "stderr": file} | user,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    try:
        until(lambda: process.poll() is not None, 90)
        assert process.returncode == 0, output.read_text()
        yield output.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_the_first_fleet_runs_a_task_and_an_operator_backs_it_up_and_removes_it(harness):
    if not (PROGRAMS / "temporal").exists():
        missing("Temporal and PostgreSQL are not installed; run `make fleet`")
    ports = {port: str(free_port()) for port in ("7233", "5544", "8400")}
    servers, worker, task = (
        re.sub("|".join(ports), lambda found: ports[found[0]], block)
        for block in blocks("A fleet on one machine")
    )
    harness.env["PATH"] = f"{PROGRAMS.resolve()}:{harness.env['PATH']}"
    for who in ("AUTHOR", "COMMITTER"):
        harness.env |= {f"GIT_{who}_NAME": "test", f"GIT_{who}_EMAIL": "test@example.invalid"}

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

        backup = re.search(r"`(pg_dump .*?)`", PAGE)[1].split()
        (dump := harness.root / "dump.sql").write_bytes(run(*backup))
        [removal] = blocks("Operating", "sql")
        run("psql", "-c", removal.replace("SESSION", session["id"]))
        assert session["id"].encode() not in run(*backup)
        shutil.rmtree(harness.home / "fleet")
        assert harness.cli("ls", "--root", url, "--json").json == []

        run("psql", "-c", "CREATE DATABASE restored")
        url = url.removesuffix("postgres") + "restored"
        run("psql", "-v", "ON_ERROR_STOP=1", "-f", dump)
        assert "+hello" in harness.cli("changes", session["id"], "--root", url).stdout
