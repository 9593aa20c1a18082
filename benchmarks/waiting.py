"""One server with many sessions that wait for a person, in a large store."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx2
from playwright.sync_api import sync_playwright

from benchmarks.figures import WAKELINE, Figure
from benchmarks.stores import write_sessions
from wakeline.events import vocabulary as v
from wakeline.events.reader import Reader
from wakeline.testing import Harness, call

PARKED, STORED = 2000, 10_000
ROUNDS = 5
IDLE = 60  # seconds, which is long enough to include the sweeps


class _Server:
    def __init__(self, harness: Harness) -> None:
        self.process = harness.spawn("serve", "--port", 0, "--json", "-m", "openai/mock")
        assert self.process.stdout is not None
        ready = json.loads(self.process.stdout.readline())
        self.url, self.token = ready["url"], ready["token"]
        headers = {"authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False
        )

    def get(self, path: str) -> httpx2.Response:
        return self.http.get(path).raise_for_status()

    def count(self, what: str) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/{what}"))

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def percent_of_a_core(self, wait: Callable[[float], None] = time.sleep) -> float:
        wait(3)
        before, began = self.cpu(), time.monotonic()
        wait(IDLE)
        return 100 * (self.cpu() - before) / (time.monotonic() - began)

    def park(self, count: int) -> None:
        def begin(_: int) -> None:
            self.http.post("/runs", json={"input": "Go."}).raise_for_status()

        wanted = self.get("/ui/waiting").json() + count
        with ThreadPoolExecutor(2) as clients:
            list(clients.map(begin, range(count)))
        while self.get("/ui/waiting").json() < wanted:
            time.sleep(0.1)
        time.sleep(1)

    def stop(self) -> None:
        self.http.close()
        self.process.terminate()
        self.process.wait()


def measure(scratch: Path) -> Iterator[Figure]:
    with Harness(scratch) as harness:
        harness.configure(gate_policies={"write": "ask"})
        harness.mock([call("write", file_path="a.txt", content="a\n"), "Done."]).keep = False
        server = _Server(harness)
        yield from _parked(server)
        server.stop()
        write_sessions(harness.home / "sessions", STORED - PARKED, 3)
        yield from _starting(harness)
        server = _Server(harness)
        yield from _listing(server, scratch)
        yield from _answering(server, harness)
        server.stop()


def _parked(server: _Server) -> Iterator[Figure]:
    server.park(20)
    threads, descriptors = server.count("task"), server.count("fd")
    server.park(PARKED - 20)
    name, idle = f"{PARKED:,} parked sessions", server.percent_of_a_core()
    yield Figure(f"CPU of the idle server, {name}", "% of a core", idle, "the limit", 1, 1)
    yield Figure(f"Its threads, {name}", "threads", server.count("task"), "with 20", threads, 2)
    yield Figure(f"Its descriptors, {name}", "open", server.count("fd"), "with 20", descriptors, 2)


def _starting(harness: Harness) -> Iterator[Figure]:
    """A start ends when the server has read the store, and has answered with a first page."""
    listing, starting = [], []
    for _ in range(ROUNDS + 1):
        before = _cpu_of_children()
        subprocess.run([WAKELINE, "ls"], env=harness.env, stdout=subprocess.DEVNULL, check=True)
        listing.append(_cpu_of_children() - before)
        server = _Server(harness)
        server.get("/runs?limit=50")
        time.sleep(1)  # It takes over the parked sessions in the background.
        starting.append(server.cpu())
        server.stop()
    name = f"CPU to start with {STORED:,} sessions, {PARKED:,} of them parked"
    yield Figure(name, "s", median(starting[1:]), "a warm `ls`", median(listing[1:]), 2)


def _listing(server: _Server, scratch: Path) -> Iterator[Figure]:
    page, whole = (len(server.get(path).content) / 1000 for path in ("/runs?limit=50", "/runs"))
    yield Figure("`GET /runs?limit=50`", "kB", page, f"all {STORED:,}", whole, None)
    program = shutil.which("chromium") or sys.exit("chromium is missing; install it")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, env={"HOME": str(scratch)})
        tab = browser.new_page()
        tab.goto(f"{server.url}/?token={server.token}")
        for name, path in (("Sessions", "/"), ("Inbox", "/ui/inbox"), ("Workers", "/ui/workers")):
            tab.goto(server.url + path)
            used = server.percent_of_a_core(lambda seconds: tab.wait_for_timeout(seconds * 1000))
            if not tab.title().startswith(f"({PARKED})"):
                sys.exit(f"the title {tab.title()!r} does not count the questions")
            label = f"CPU of the server with {name} open and idle"
            yield Figure(label, "% of a core", used, "the limit", 2, 1)
        browser.close()


def _answering(server: _Server, harness: Harness) -> Iterator[Figure]:
    def by_http(question: str) -> None:
        server.http.post(f"/inbox/{question}", json={"decision": "deny"}).raise_for_status()

    def by_command(question: str) -> None:
        harness.cli("deny", question)

    questions = server.get("/inbox").json()
    for name, answer in (("`POST /inbox/ID`", by_http), ("another process", by_command)):
        delays = []
        for question in (questions.pop() for _ in range(ROUNDS * 2 + 1)):
            answer(question["id"])
            while (run := server.get(f"/runs/{question['session']}").json())["answer"] != "Done.":
                time.sleep(0.05)
            events = (record for record in Reader(Path(run["path"])) if type(record) is v.Event)
            times = {type(event.data): event.time for event in events}
            delays.append(times[v.ToolResult] - times[v.ApprovalDecided])
        label = f"From an answer by {name} to the session's next event"
        yield Figure(label, "ms", median(delays), "the limit", 250, 1)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
