"""Measures how long a browser takes to show a long session."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

from benchmarks.figures import Figure
from benchmarks.stores import write_log
from wakeline.testing import Harness

ROUNDS, EVENTS = 5, 10_000
_ROWS = "#rows .answer"


def measure(scratch: Path) -> Iterator[Figure]:
    program = shutil.which("chromium") or sys.exit("chromium is missing; install it")
    with Harness(scratch) as harness, sync_playwright() as playwright:
        log = harness.log(str(write_log(harness.home / "sessions", EVENTS)))
        replies, exported = len(log.events("assistant/message")), scratch / "export.html"
        harness.cli("export", log.id, "--format", "html", "--output", exported)
        server = harness.spawn("serve", "--port", 0, "--json")
        assert server.stdout is not None
        link = json.loads(server.stdout.readline())
        browser = playwright.chromium.launch(executable_path=program, env={"HOME": str(scratch)})
        page = browser.new_page()
        page.goto(f"{link['url']}/?token={link['token']}")
        live, still = [], []
        for _ in range(ROUNDS):
            live.append(_open(page, f"{link['url']}/ui/session?id={log.id}", _ROWS, replies))
            still.append(_open(page, exported.as_uri(), ".answer", replies)[1])
        browser.close()
    first, whole = map(median, zip(*live, strict=True))
    peer = ("its HTML export, from disk", median(still))
    yield Figure(f"The dashboard shows the newest of {EVENTS:,} events", "s", first, *peer, None)
    yield Figure(f"The dashboard holds all {EVENTS:,}", "s", whole, *peer, None)


def _open(page: Page, url: str, rows: str, count: int) -> tuple[float, float]:
    """Return the seconds until the page has some of its rows, and all of them."""
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.locator(rows).first.wait_for(state="attached")
    first = time.perf_counter() - began
    page.locator(rows).nth(count - 1).wait_for(state="attached")
    return first, time.perf_counter() - began
