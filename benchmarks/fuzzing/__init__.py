"""Runs every parser on seeded mutations, and checks for tracebacks, hangs and silent loss."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Tally

# What each target is called in the table, and its number of cases.
TARGETS = {
    "frames": ("Frames", 5000),
    "logs": ("Logs, through the reading commands and `fork`", 500),
    "foreign": ("other agents' records, through those and `import`", 300),
    "streams": ("Streams of both APIs", 5000),
    "textcalls": ("Calls written as text", 10000),
    "commands": ("Command lines", 10000),
    "settings": ("Config, roles, workflows, scripts and output schemas", 1500),
}


def measure(scratch: Path) -> Iterator[Tally]:
    for target, (name, cases) in TARGETS.items():
        yield Tally(f"Fuzzed: {name}", cases, list(faults(target, range(cases), scratch)))


def faults(target: str, seeds: range, scratch: Path) -> Iterator[str]:
    """Run a target's cases.

    If one kills its process, that is a fault, and a new process goes on.
    """
    while seeds:
        done = subprocess.run(
            [sys.executable, "-m", __name__, target, str(seeds.start), str(seeds.stop)],
            cwd=Path(__file__).parents[2],
            env={"PATH": os.defpath, "LANG": "C.UTF-8", "TMPDIR": str(scratch)},
            capture_output=True,
            text=True,
        )
        rows = done.stdout.splitlines()
        yield from (row for row in rows if not row.endswith(": ok"))
        seeds = seeds[len(rows) :]
        if seeds:
            cause = signal.strsignal(-done.returncode) if done.returncode < 0 else "it ended"
            yield f"{target} {seeds[0]}: {cause}: {done.stderr[:600]}"
            seeds = seeds[1:]
