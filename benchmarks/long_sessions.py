"""Resuming, forking and exporting a long session, each beside `show`."""

import json
import os
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import WAKELINE, Cost, Figure, cost_of
from benchmarks.reading import MEMORY_LIMIT, ROUNDS
from benchmarks.stores import write_log
from wakeline import open_log
from wakeline.events.store import Store

EVENTS = 100_000
_ANSWER = "One more step."
_TARGETS = {
    "`resume`, from its checkpoint": 1.5,
    "`resume`, no cache": None,
    "`fork`": 3,
    "`export` to HTML": 3,
}


def measure(scratch: Path) -> Iterator[Figure]:
    work = scratch / "work"
    subprocess.run(["git", "init", "--quiet", work], check=True)
    (scratch / "script.yaml").write_text(json.dumps([{"when": "Go on.", "replies": [_ANSWER]}]))
    source = write_log(scratch / "source", EVENTS, str(work), compacts=True)
    costs = defaultdict(list)
    for _ in range(ROUNDS):
        for name, cost in zip(("show", *_TARGETS), _round(scratch, source), strict=True):
            costs[name].append(cost)
    seconds = {name: median(cost.seconds for cost in runs) for name, runs in costs.items()}
    for name, target in _TARGETS.items():
        title = f"{name}, {EVENTS:,} events"
        yield Figure(title, "s", seconds[name], "`show`", seconds["show"], target)
    for name in _TARGETS:
        peak = max(cost.megabytes for cost in costs[name])
        yield Figure(f"Peak memory of {name}", "MB", peak, "the limit", MEMORY_LIMIT, 1)


def _round(scratch: Path, source: Path) -> tuple[Cost, ...]:
    """Run each command on a fresh copy of the session, and check what it did."""
    home, page = scratch / "home", scratch / "page.html"
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(scratch / "source", home / "sessions")
    log = home / "sessions" / source.relative_to(scratch / "source")
    env = {"HOME": str(scratch), "WAKELINE_HOME": str(home), "PATH": os.defpath}

    def run(command: str, *arguments: str | Path) -> Cost:
        return cost_of([WAKELINE, command, log, *arguments], scratch / "work", env)

    show, fork, export = run("show"), run("fork"), run("export", "-o", page)
    cold, warm = (run("resume", "Go on.", "-m", f"script/{scratch}/script.yaml") for _ in range(2))

    before = _types(source)
    (forked,) = set(Store(home / "sessions").logs()) - {log}
    assert _types(forked)["tool/result"] == before["tool/result"]
    assert page.read_text().count('<div class="row tool" data-at=') == before["tool/result"]
    assert _types(log)["assistant/message"] == before["assistant/message"] + 2
    assert open_log(log).summary().answer == _ANSWER
    for made in (log, forked):
        assert not [finding for finding in open_log(made).audit() if finding.severity == "error"]
    return show, warm, cold, fork, export


def _types(log: Path) -> Counter[str]:
    return Counter(event.type for event in open_log(log).events())
