"""`usage` and `search` on a Claude Code history, against ccusage and release 0.1.0."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.claude_history import write_history
from benchmarks.figures import WAKELINE, Figure, Tally, cost_of

MEGABYTES = int(os.environ.get("WAKELINE_BENCH_MB", "500"))
ROUNDS = 5
USAGE = [WAKELINE, "usage", "--all", "--json"]
SEARCH = [WAKELINE, "search", "--all", "_get_positional_kwargs"]

_PEERS = Path(__file__).parents[1] / ".interop"
_RELEASE = _PEERS / "wakeline-0.1.0" / "bin" / "wakeline"
_COUNTS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
}


def measure(scratch: Path) -> Iterator[Figure | Tally]:
    if not (peer := ccusage()) or not _RELEASE.exists():
        sys.exit("ccusage or release 0.1.0 is not installed; run `make bench`")
    write_history(scratch, MEGABYTES)
    os.sync()
    days, faults = differences(scratch, peer)
    yield Tally("Days that differ from ccusage's, in tokens or by a cent", days, faults)
    largest = max(scratch.glob(".claude/projects/*/*.jsonl"), key=os.path.getsize)
    _continue(largest)
    rounds = []
    for _ in range(ROUNDS):
        times = [seconds(peer, scratch), first(USAGE, scratch), seconds(USAGE, scratch)]
        _continue(largest)
        rounds.append([*times, seconds(USAGE, scratch)])
    theirs, built, later, grown = map(median, zip(*rounds, strict=True))
    yield Figure(f"First `usage --all`, {MEGABYTES} MB", "s", built, "ccusage", theirs, 1)
    yield Figure("Later `usage --all`", "s", later, "ccusage", theirs, 0.2)
    yield Figure("The same, after the largest session grew", "s", grown, "ccusage", theirs, None)
    for command, target in ((SEARCH, 0.333), ([WAKELINE, "ls", "--all"], None)):
        ours, before = first(command, scratch), first([_RELEASE, *command[1:]], scratch)
        yield Figure(f"First `{command[1]} --all`", "s", ours, "0.1.0", before, target)


def ccusage() -> list[str] | None:
    """Its own program runs without the launcher, which would add the start of Node.js."""
    program = next(_PEERS.glob("ccusage/node_modules/@ccusage/*/bin/ccusage"), None)
    return [str(program), "claude", "daily", "--offline", "--json"] if program else None


def differences(home: Path, peer: Sequence[str]) -> tuple[int, list[str]]:
    """Return the number of days, and a line for each day or total on which the two disagree."""
    without_network = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    ours, theirs = (
        json.loads(subprocess.check_output([*without_network, *command], cwd=home, env=_env(home)))
        for command in (USAGE, peer)
    )
    own = {
        row["key"]: ([row["usage"][name] for name in _COUNTS], round(row["priced_usd"], 2))
        for row in (*ours["rows"], ours["total"])
    }
    other = {
        row.get("date", "total"): (
            [row[name] for name in _COUNTS.values()],
            round(round(row["totalCost"], 10), 2),
        )
        for row in (*theirs["daily"], theirs["totals"])
    }
    unequal = [day for day in sorted(own | other) if own.get(day) != other.get(day)]
    return len(own) - 1, [f"{day}: {own.get(day)} against {other.get(day)}" for day in unequal]


def seconds(command: Sequence[str | Path], home: Path) -> float:
    return cost_of(command, home, _env(home)).seconds


def first(command: Sequence[str | Path], home: Path) -> float:
    """Time a command that finds no cache at all, not even of prices."""
    shutil.rmtree(home / ".wakeline", ignore_errors=True)
    return seconds(command, home)


def first_with_memory(command: Sequence[str], home: Path) -> tuple[float, float]:
    """Also return the peak megabytes of all its processes. A page that they share counts once."""
    shutil.rmtree(home / ".wakeline", ignore_errors=True)
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=home, env=_env(home), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # A process has just ended.
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                peak = max(peak, sum(map(_kilobytes, [str(process.pid), *children.split()])))
            time.sleep(0.05)
    if process.returncode or not peak:
        sys.exit(f"{command} failed, or its memory cannot be read")
    return time.perf_counter() - began, peak * 1024 / 1e6


def _kilobytes(pid: str) -> int:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])


def _continue(transcript: Path) -> None:
    """Append one more reply."""
    row = json.loads(transcript.read_bytes().splitlines()[-1])
    row["uuid"] = row["requestId"] = row["message"]["id"] = f"continued-{time.time_ns()}"
    with transcript.open("a") as file:
        file.write(json.dumps(row) + "\n")
    time.sleep(0.05)  # A file that has only just changed is read again by the next command.


def _env(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.defpath, "TZ": "UTC"}
