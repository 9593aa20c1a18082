"""A host is stopped with SIGSTOP for longer than a time-out, and what it waits for goes on."""

import asyncio
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.harness import call, until
from support.wire import DONE, RawServer, delta, failure_of
from support.workers import dispatch, install_stubs
from wakeline.tools.builtin.web import client, guard
from wakeline.tools.contract import ToolError
from wakeline.tools.system import awake
from wakeline.tools.system.http import client as http

LIMIT = 1  # seconds

pytestmark = pytest.mark.slow


@contextmanager
def suspended(process, seconds=LIMIT):
    # Its time-outs have started once it sleeps.
    until(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
    process.send_signal(signal.SIGSTOP)
    try:
        yield
        time.sleep(seconds + 0.2)
    finally:
        process.send_signal(signal.SIGCONT)


def result_after_suspension(harness, first_call):
    """The call creates `begun`, and goes on when it finds `go`."""
    host = harness.spawn("run", "Go.", "-m", harness.script([first_call, "Done."]))
    until((harness.workspace / "begun").exists)
    with suspended(host):
        harness.write("go")
    assert host.wait(20) == 0
    return harness.log().results[0]


@pytest.mark.parametrize("rest", ["", "seq 100000;"], ids=["finished", "blocked on its output"])
def test_a_command_does_not_time_out(harness, rest):
    command = f"touch begun; until [ -e go ]; do sleep 0.01; done; {rest} echo ended"
    result = result_after_suspension(harness, call("bash", command=command, timeout_sec=LIMIT))
    assert result.text.endswith("ended") and not result.value.get("timed_out")


def test_a_worker_does_not_time_out(harness):
    install_stubs(harness)
    workers = {"enabled": True, "timeout_sec": LIMIT}
    harness.configure(workers=workers, gate_policies={"dispatch_worker": "auto"})
    task = "Path('begun').touch(); wait_for('go'); finish()"
    assert ": COMPLETED" in result_after_suspension(harness, dispatch(task)).text


def test_a_reply_is_not_requested_again(harness):
    awoken = threading.Event()

    def stream():
        yield delta(content="So far")
        awoken.wait(20)
        yield from (delta(content=", so good."), delta("stop"), DONE)

    server = harness.serve(RawServer(lambda _, exchange: exchange.send_stream(stream())))
    provider = {"api": "openai", "base_url": server.url, "timeout_sec": LIMIT}
    harness.configure(providers={"local": provider})
    host = harness.spawn("run", "Go.", "-m", "local/m")
    assert host.stdout.read(6) == b"So far"
    with suspended(host, 2 * LIMIT):  # The limit for a stream of keep-alives passes too.
        pass
    awoken.set()
    until(lambda: host.poll() is not None or harness.log().events("llm/retry"))
    assert harness.log().events("llm/retry") == []
    assert harness.log().summary.answer == "So far, so good."


FETCH = """
import asyncio, sys
from wakeline.tools.builtin.web import client, guard

async def resolve(host):
    return ["127.0.0.1"]

async def main():
    async def answer(reader, writer):
        await reader.readuntil(b"\\r\\n\\r\\n")
        print("asked", flush=True)
        await asyncio.to_thread(input)
        writer.write(b"HTTP/1.1 200 OK\\r\\ncontent-length: 2\\r\\n\\r\\nHi")

    port = (await asyncio.start_server(answer, "127.0.0.1")).sockets[0].getsockname()[1]
    allowed = guard.Guard([["site.test"]], resolve)
    print((await client.fetch(f"http://site.test:{port}/", allowed, float(sys.argv[1]))).text)

asyncio.run(main())
"""


def test_a_fetch_does_not_time_out(harness):
    harness.command = [sys.executable, "-c", FETCH]
    process = harness.spawn(LIMIT)
    assert process.stdout.readline() == b"asked\n"
    with suspended(process):
        pass
    assert process.communicate(b"\n", 20)[0] == b"Hi\n"


def test_a_time_out_goes_on_counting_after_a_pause():
    steps = []

    async def wait():
        async with awake.timeout(0.05):
            time.sleep(0.35)  # To the loop, this is the same as a suspension.
            await asyncio.sleep(0.001)
            steps.append("woke")
            await asyncio.sleep(20)

    with pytest.raises(TimeoutError):
        asyncio.run(wait())
    assert steps == ["woke"]


def test_a_host_that_is_always_busy_still_times_out(monkeypatch):
    monkeypatch.setattr(awake, "_LATE", -1)  # Every tick is late.

    async def wait():
        async with awake.timeout(0.01):
            await asyncio.sleep(20)

    with pytest.raises(TimeoutError):
        asyncio.run(wait())


@pytest.fixture
def unanswered_port():
    """A listener whose queue is full lets a new connection hang."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
    ):
        yield server.getsockname()[1]


def test_connecting_to_a_model_has_its_own_limit(monkeypatch, unanswered_port):
    monkeypatch.setattr(http, "CONNECT_TIMEOUT", 0.05)
    failure = failure_of(f"http://127.0.0.1:{unanswered_port}")
    assert failure.code == "TIMEOUT" and "no answer for 0.05 seconds" in failure.message


def test_connecting_to_a_site_has_its_own_limit(monkeypatch, unanswered_port):
    async def resolve(host):
        return ["127.0.0.1"] * 2

    monkeypatch.setattr(client, "_CONNECT_TIMEOUT", 0.05)
    url = f"http://site.test:{unanswered_port}/"
    with pytest.raises(ToolError, match=r"no connection in 0\.05 seconds"):
        asyncio.run(client.fetch(url, guard.Guard([["site.test"]], resolve)))
