"""Runs every parser on seeded mutations, and checks for tracebacks, hangs and silent loss."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.figures import Tally

# What each target is called in the table, and its number of cases.
TARGETS = {
    "frames": ("Frames", 5000),
    "logs": ("Logs, through the reading commands and `fork`", 500),
    "foreign": ("Other agents' records, through those and `import`", 300),
    "streams": ("Streams of both APIs", 5000),
    "textcalls": ("Calls written as text", 10000),
    "commands": ("Command lines", 10000),
    "settings": ("Config, roles, workflows, scripts and output schemas", 1500),
    "histories": ("Histories in seven formats, with the fast readers and blame", 2000),
    "batches": ("Batch files", 5000),
    "library": ("Skills, commands, agents and `@` imports", 1000),
    "claude_settings": ("MCP servers, hooks and rules in Claude Code's files", 2000),
    "hooks": ("The output of hooks", 5000),
    "prefixes": ("Command prefixes", 5000),
    "mcp_replies": ("The replies of MCP servers", 700),
    "proxy": ("Network entries, and requests to the proxy", 5000),
    "repositories": ("The URLs of a fleet's repositories", 5000),
    "editors": ("An editor's requests, and `@` mentions", 250),
    "pages": ("Web pages", 1500),
    "markdown": ("Markdown, in exports and at a terminal", 400),
    "images": ("Images", 4000),
    "diffs": ("Diffs in a review", 600),
    "envfiles": ("`.env` files", 1000),
}


def measure(scratch: Path) -> Iterator[Tally]:
    def tally(target: str) -> Tally:
        name, cases = TARGETS[target]
        return Tally(f"Fuzzed: {name}", cases, list(faults(target, range(cases), scratch)))

    with ThreadPoolExecutor(2) as pool:  # Each target runs in a process of its own.
        yield from pool.map(tally, TARGETS)


def faults(target: str, seeds: range, scratch: Path) -> Iterator[str]:
    """Run a target's cases.

    If one kills its process, that is a fault, and a new process continues. It is also a fault if
    nearly all are refused, since they would then test only the parser's first check.
    """
    cases, refused = len(seeds), 0
    while seeds:
        done = subprocess.run(
            [sys.executable, "-m", __name__, target, str(seeds.start), str(seeds.stop)],
            cwd=Path(__file__).parents[2],
            env={"PATH": os.defpath, "LANG": "C.UTF-8", "TMPDIR": str(scratch)},
            capture_output=True,
            text=True,
        )
        rows = done.stdout.splitlines()
        refused += sum(row.endswith(": refused") for row in rows)
        yield from (row for row in rows if not row.endswith((": ok", ": refused")))
        seeds = seeds[len(rows) :]
        if seeds:
            cause = signal.strsignal(-done.returncode) if done.returncode < 0 else "it ended"
            yield f"{target} {seeds[0]}: {cause}: {done.stderr[:600]}"
            seeds = seeds[1:]
    if refused > 0.85 * cases:
        yield f"{target}: {refused} of {cases} inputs were refused"
