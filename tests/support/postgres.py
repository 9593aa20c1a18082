"""A real PostgreSQL, as `make fleet` installs it. conftest.py offers the fixtures."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pytest

from support.peers import PEERS, missing

PROGRAMS = PEERS / "fleet" / "bin"
PASSWORD = "dummy-pw-4f9c"  # The server asks for it, and tests look for it in what is printed.


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """A server on loopback. As root it runs as `nobody`, who cannot enter pytest's folders."""

    def __init__(self, *, syncs=True):
        """Without `syncs` it is faster, and it still survives a crash of its own processes."""
        if not (PROGRAMS / "initdb").exists():
            missing("PostgreSQL is not installed; run `make fleet`")
        self.port, self._syncs = free_port(), syncs
        self._folder = Path(tempfile.mkdtemp(prefix="wakeline-postgres-"))
        self._numbers, self._user = count(1), {}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        login = ("-U", "wakeline", "-A", "scram-sha-256", "--pwfile", "password")
        self._run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.stop("immediate")
        shutil.rmtree(self._folder)

    @property
    def is_running(self):
        return (self._folder / "data" / "postmaster.pid").exists()

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def offer_tls(self, certificate, key):
        """Call this before `start`."""
        data = self._folder / "data"
        for source, name in ((certificate, "server.crt"), (key, "server.key")):
            os.chown(shutil.copy(source, data / name), data.stat().st_uid, -1)
        (data / "postgresql.auto.conf").write_text("ssl = on\n")

    def start(self):
        settings = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories=''"
        settings += "" if self._syncs else " -c fsync=off"
        self._run("pg_ctl", "-l", "log", "-w", "-o", settings, "start")

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "-m", mode, "-w", "stop")

    def url(self, name="postgres"):
        return f"postgresql://wakeline:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """Make an empty database, and return its URL."""
        import psycopg

        if not self.is_running:  # An earlier test failed while it had stopped the server.
            self.start()
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [(PROGRAMS / program).resolve(), "-D", self._folder / "data", *arguments]
        ran = subprocess.run(
            command, cwd=self._folder, env={}, capture_output=True, text=True, **self._user
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.fixture(scope="session")
def postgres():
    with Postgres(syncs=False) as server:
        yield server


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()
