"""Reading large logs, listing large stores, and following a log."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.figures import WAKELINE, Figure, cost_of
from benchmarks.stores import write_log
from wakeline.events.vocabulary import TodoWrite
from wakeline.events.writer import Writer

ROUNDS = 5
EVENTS = 200_000
SESSIONS = 5_000
MEMORY_LIMIT = 150  # MB


def measure(scratch: Path) -> Iterator[Figure]:
    env = {"HOME": str(scratch), "PATH": os.defpath}
    large = write_log(scratch / "large", EVENTS)
    pipeline = ["sh", "-c", f"zstd --no-asyncio -dc '{large}' | jq -c .type"]
    show = [WAKELINE, "show", large]
    rounds = [[cost_of(c, scratch, env).seconds for c in (show, pipeline)] for _ in range(ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    yield Figure(f"`show`, {EVENTS:,} events, no cache", "s", ours, "zstd and jq", theirs, 1)

    for events, log in ((EVENTS, large), (10 * EVENTS, write_log(scratch / "huge", 10 * EVENTS))):
        for command in ("show", "audit", "tail"):
            peak = cost_of([WAKELINE, command, log], scratch, env).megabytes
            name = f"Peak memory of `{command}`, {events:,} events"
            yield Figure(name, "MB", peak, "the limit", MEMORY_LIMIT, 1)

    small = write_log(scratch / "one", 25)
    for _ in range(SESSIONS):
        write_log(scratch / "many", 25)
    listings = [[WAKELINE, "ls", "--root", scratch / name] for name in ("many", "one")]
    rounds = [[cost_of(c, scratch, env).seconds for c in listings] for _ in range(2 * ROUNDS + 1)]
    many, one = map(median, zip(*rounds[1:], strict=True))
    yield Figure(f"`ls` of {SESSIONS:,} sessions, warm", "s", many, "of one", one, 3)

    yield Figure("An append shows in `tail -f`", "ms", _latency(small, env), "the limit", 50, 1)


def _latency(log: Path, env: dict[str, str]) -> float:
    """Measure the time from just before a commit until its line is read."""
    command = [WAKELINE, "tail", "-f", "-n", "1", "--json", log]
    delays = []
    with (
        closing(Writer.reopen(log, lambda _: None)) as writer,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as tail,
    ):
        assert tail.stdout is not None
        tail.stdout.readline()
        for number in range(100):
            time.sleep(0.03 + number % 7 / 1000)
            seq = writer.append(TodoWrite(())).seq
            start = time.perf_counter()
            writer.commit()
            assert b'"seq":%d,' % seq in tail.stdout.readline()
            delays.append((time.perf_counter() - start) * 1000)
        tail.terminate()
    return median(delays)
