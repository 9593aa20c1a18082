"""A real fleet on loopback: Temporal, PostgreSQL, a bare repository, and workers as processes."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from support.harness import Harness, until
from support.peers import missing
from support.postgres import PROGRAMS, free_port
from wakeline.testing.harness import MODEL

URL_VARIABLE = "WAKELINE_DATABASE_URL"
_QUEUES = count(1)


class Temporal:
    """The development server. After `stop`, `start` brings it back with its file and its port."""

    def __init__(self):
        if not (PROGRAMS / "temporal").exists():
            missing("Temporal is not installed; run `make fleet`")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory(prefix="wakeline-temporal-")
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        if self._process:
            return
        folder = Path(self._folder.name)
        words = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        with (folder / "output").open("ab") as output:
            self._process = subprocess.Popen(
                [PROGRAMS / "temporal", *words, "--db-filename", folder / "temporal.db"],
                env={"HOME": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def is_ready():
            assert self._process.poll() is None, (folder / "output").read_text()
            return self._run("workflow", "count").returncode == 0

        until(is_ready, 60)

    def stop(self):
        """It is killed, as in a crash."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def cli(self, *arguments):
        ran = self._run(*arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def _run(self, *arguments):
        command = [PROGRAMS / "temporal", *arguments, "--address", self.address]
        env = {"HOME": self._folder.name}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


class Worker:
    """A machine of its own: `harness` has its home, its config and its environment."""

    def __init__(self, harness):
        self.harness, self.process = harness, None
        self._output = harness.root / "output"

    def start(self, jobs=2, wait=True):
        with self._output.open("wb") as output:
            self.process = self.harness.spawn(
                "fleet", "worker", "-j", jobs, stdout=output, stderr=output
            )
        self.harness.stack.callback(self.thaw)
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        until(lambda: " is ready " in self.output or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.output

    @property
    def output(self):
        """It has `SESSION: taken` and `SESSION: STATUS` for each hosting."""
        return self._output.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Fleet:
    """`client` is the submitter's harness. Its workspace is a checkout of `repository`.

    The client has no model key. Each fleet has a queue of its own, so fleets can share a Temporal.
    """

    def __init__(self, client, temporal, database_url, heartbeat=4):
        from wakeline.events.postgres import Database  # Most test processes need no psycopg.

        self.client, self.temporal, self.url = client, temporal, database_url
        self.repository = client.root / "project.git"
        self.settings = {
            "address": temporal.address,
            "queue": f"queue-{os.getpid()}-{next(_QUEUES)}",
            "heartbeat_timeout_sec": heartbeat,
        }
        self.workers, self._model_env, self._stack = [], {}, ExitStack()
        self.database = self._stack.enter_context(Database(database_url, client.root / "observer"))
        client.env[URL_VARIABLE] = database_url
        client.configure(fleet=self.settings)
        client.git("init", "-q", "--bare", "-b", "main", self.repository)
        client.git("init", "-q", "-b", "main")
        client.git("remote", "add", "origin", self.repository)
        self.push({"README.md": "A project.\n"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def push(self, files):
        for name, content in files.items():
            self.client.write(name, content)
        self.client.git("add", "-A")
        self.client.git("commit", "-qm", "Change the project")
        self.client.git("push", "-q", "-u", "origin", "main")

    def mock(self, script, **options):
        """Serve the model of the workers that are made from now on."""
        before = self.client.env.copy()
        server = self.client.mock(script, **{"strict": False} | options)
        self._model_env = {k: value for k, value in self.client.env.items() if k not in before}
        self.client.env = before
        return server

    def worker(self, fleet=(), **config):
        """Make a worker with this config. It runs once `start` is called."""
        root = self.client.root / f"worker{len(self.workers) + 1}"
        harness = self._stack.enter_context(Harness(root, sandbox="workspace-write", model=MODEL))
        harness.env |= self._model_env | {URL_VARIABLE: self.url}
        allowed = {"allowed_urls": [str(self.repository)]}
        harness.configure(fleet=self.settings | allowed | dict(fleet), **config)
        self.workers.append(Worker(harness))
        return self.workers[-1]

    def cli(self, *arguments, **options):
        """Run a client's command on the database."""
        return self.client.cli(*arguments, "--root", self.url, **options)

    def logs(self):
        """All the logs in the database now, the oldest first."""
        self.database.pull()
        found = [self.client.log(str(path)) for path in self.database.store.logs()]
        return sorted(found, key=lambda log: log.summary.created_at)

    def log(self, session):
        """Returns None while the session has no log."""
        self.database.pull()
        path = self.database.store.log_of(session)
        return path and self.client.log(str(path))

    def workflow(self, session):
        """Return the status of a session's latest workflow, and the bytes of all its histories."""
        from temporalio.client import Client

        async def read():
            client = await Client.connect(self.temporal.address)
            latest = await client.get_workflow_handle(session).describe()
            listed = client.list_workflows(f"WorkflowId = '{session}'")
            runs = {latest.run_id, *[one.run_id async for one in listed]}
            handles = (client.get_workflow_handle(session, run_id=run) for run in runs)
            events = [
                event for handle in handles for event in (await handle.fetch_history()).events
            ]
            return latest.status.name, b"".join(event.SerializeToString() for event in events)

        return asyncio.run(read())


def ending(process):
    """Return the exit code and the JSON of a command that was spawned."""
    out, err = process.communicate(timeout=120)
    assert out, err.decode()
    return process.returncode, json.loads(out)


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture
def fleet(harness, temporal, database_url):
    temporal.start()  # An earlier test may have failed while it had stopped the server.
    with Fleet(harness, temporal, database_url) as made:
        yield made
