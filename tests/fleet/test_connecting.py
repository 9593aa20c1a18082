"""Reaching real servers over TLS, and what `fleet status` says of the queue."""

import shutil
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from support.harness import rule, until
from support.postgres import Postgres
from support.tls import Terminator, issue

pytestmark = pytest.mark.interop

KEY = "dummy-temporal-key-7d1"
TLS = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key", "server_name": "temporal.test"}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("ca", "other"):
        issue(folder, name)
    for name, signer in (("temporal.test", "ca"), ("client", "ca"), ("stranger", "other")):
        issue(folder, name, signer)
    return folder


@pytest.fixture
def terminator(certificates, temporal, harness):
    """It demands a client certificate. The harness has the key and the files."""
    temporal.start()
    shutil.copytree(certificates, harness.home, dirs_exist_ok=True)
    harness.env["QUEUE_KEY"] = f"{KEY}\r\n"
    with Terminator(certificates, "temporal.test", temporal.port) as made:
        made.context.load_verify_locations(certificates / "ca.pem")
        made.context.verify_mode = ssl.CERT_REQUIRED
        made.settings = {
            "address": f"127.0.0.1:{made.port}",
            "api_key_env": "QUEUE_KEY",
            "tls": TLS,
        }
        yield made


def test_a_task_runs_over_tls_with_a_key_and_the_status_follows_it(terminator, fleet, certificates):
    client = fleet.client
    fleet.settings |= terminator.settings
    client.configure(fleet=fleet.settings)
    fleet.mock([rule("Go", "Done.")])

    def counts():
        time.sleep(0.1)  # Temporal limits the rate of such requests.
        found = client.cli("fleet", "status", "--json").json
        return found["open"], found["queued"], len(found["workers"])

    assert client.cli("fleet", "status").stdout.splitlines() == [
        f"queue {fleet.settings['queue']} at 127.0.0.1:{terminator.port}",
        "0 open, 0 of them queued",
        "no workers",
    ]
    running = client.spawn("run", "Go.", "--fleet")
    until(lambda: counts() == (1, 1, 0), 60)
    assert "1 open, 1 of them queued, the oldest for " in client.cli("fleet", "status").stdout

    worker = fleet.worker()
    shutil.copytree(certificates, worker.harness.home, dirs_exist_ok=True)
    worker.harness.env["QUEUE_KEY"] = KEY
    worker.start()
    out, err = running.communicate(timeout=60)
    assert (running.returncode, out) == (0, b"Done.\n"), err
    until(lambda: counts() == (0, 0, 1))

    worker.kill()
    killed = datetime.now(UTC)
    [seen] = client.cli("fleet", "status", "--json").json["workers"]
    assert seen["name"] == f"{worker.process.pid}@{socket.gethostname()}"
    assert abs(killed - datetime.fromisoformat(seen["last_seen"])) < timedelta(seconds=90)
    assert seen["silent"] is False
    with patch("wakeline.fleet.temporal.datetime") as clock:
        clock.now.return_value = killed + timedelta(minutes=2)
        assert client.cli("fleet", "status").stdout.endswith("so it is probably gone\n")
    assert set(terminator.authorizations) == {f"Bearer {KEY}"}
    assert KEY not in worker.output + err.decode() + str(fleet.logs()[0].events())


def test_each_way_of_not_reaching_temporal_gets_one_line(harness, terminator, temporal):
    def error(code=1, **changes):
        harness.configure(fleet=terminator.settings | changes)
        ran = harness.cli("fleet", "status", expect=code)
        [line] = ran.stderr.splitlines()
        assert not ran.stdout and KEY not in line and "tonic" not in line, line
        return line

    assert "unknown authority" in error(tls=TLS | {"ca": "other.pem"})
    assert "unknown authority" in error(tls=True)
    assert "for another name" in error(tls=TLS | {"server_name": "wrong.test"})
    assert "client certificate" in error(tls=TLS | {"cert": None, "key": None})
    assert "client certificate" in error(tls=TLS | {"cert": "stranger.pem", "key": "stranger.key"})
    assert "is not the key of" in error(tls=TLS | {"key": "stranger.key"})
    assert "is not a private key" in error(tls=TLS | {"key": "client.pem"})
    assert "whether it needs `fleet.tls`" in error(tls=False)
    assert terminator.authorizations == []

    # A key turns TLS on, so it is not sent to a plain server.
    assert "does not speak TLS" in error(address=temporal.address, tls=None)
    assert "HOST:PORT" in error(2, address=f"http://{temporal.address}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "nothing listens" in error(address=f"127.0.0.1:{closed.getsockname()[1]}")

    assert "absent.pem: No such file" in error(2, tls=TLS | {"ca": "absent.pem"})
    assert "is not a PEM file" in error(2, tls=TLS | {"ca": "config.yaml"})
    assert "needs both" in error(2, tls={"cert": "client.pem"})
    assert "OTHER_KEY is not set" in error(2, api_key_env="OTHER_KEY")
    assert "fleet.api_key_env" in error(2, api_key_env=KEY)
    assert "fleet.database_url_env" in error(2, database_url_env=f"postgresql://a:{KEY}@b/c")
    assert "Namespace absent is not found" in error(namespace="absent")

    terminator.refused = {"DescribeTaskQueue": 7}
    assert error().endswith(": Bearer [key]")
    terminator.refused = {"GetSystemInfo": 16}
    assert "denies access" in error()


def test_the_database_is_verified_as_its_url_says(harness, certificates):
    server = Postgres(syncs=False)
    server.offer_tls(certificates / "temporal.test.pem", certificates / "temporal.test.key")
    with server:

        def listing(host, authority, expect):
            url = (
                server.url().replace("127.0.0.1", host) + "?hostaddr=127.0.0.1&sslmode=verify-full"
            )
            url += f"&sslrootcert={certificates / authority}"
            return harness.cli("ls", "--root", url, "--json", expect=expect)

        assert listing("temporal.test", "ca.pem", 0).json == []
        for case in (
            ("temporal.test", "other.pem"),
            ("wrong.test", "ca.pem"),
            ("temporal.test", "no.pem"),
        ):
            [line] = listing(*case, 1).stderr.splitlines()
            assert "certificate" in line
