"""Each trial stops the scenario once, finishes it, and returns what went wrong, if anything."""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.crashes.scenario import Scenario
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.testing import Harness

_MOST_COMMANDS = 14


class Stop(NamedTuple):
    reached: bool  # concurrency makes the number of syncs vary a little
    at_sync: str | None
    cuts: int
    cut_short: list[str | None]


def undisturbed(scratch: Path) -> tuple[int, float]:
    """Its syncs, and the seconds that its commands take."""
    with _scenario(scratch) as scenario:
        _, seconds = _play(scenario, fatal_sync=0)
        scenario.check()
        scenario.check_complete()
        return len(_syncs(scenario)), seconds


def stop_at_sync(scratch: Path, number: int, harness_class: type[Harness] = Harness) -> Stop:
    with _scenario(scratch, harness_class) as scenario:
        if not _play(scenario, fatal_sync=number)[0]:
            return Stop(False, None, 0, [])
        time.sleep(0.1)  # for the commands that it left running
        size, _, name = _syncs(scenario)[-1].partition(" ")
        root, log = scenario.harness.root, Path(name)
        saved = shutil.copytree(root, root.with_name("saved"), symlinks=True)
        cuts = list(range(1, int(size) + 1)) if log.suffix == ".zstd" else []
        faults = []
        for cut in [0, *_distinct(log, cuts)]:
            shutil.rmtree(root)
            shutil.copytree(saved, root, symlinks=True)
            if cut:
                log.write_bytes(log.read_bytes()[:-cut])
            faults.append(_finish(scenario, f"sync {number}, less {cut} bytes"))
        return Stop(True, faults[0], len(cuts), faults[1:])


def kill(scratch: Path, after: float) -> str | None:
    """If it is over by then, the next try is a little earlier: every trial has a real kill."""
    while True:
        with _scenario(scratch) as scenario:
            if _play(scenario, deadline=after)[0]:
                return _finish(scenario, f"a kill after {after:.3f} s")
        after *= 0.8


@contextmanager
def _scenario(scratch: Path, harness_class: type[Harness] = Harness) -> Iterator[Scenario]:
    scratch.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        harness_class(Path(folder, "live")) as harness,
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),  # of torn tails
    ):
        yield Scenario(harness)


def _play(
    scenario: Scenario, fatal_sync: int | None = None, deadline: float = 120
) -> tuple[bool, float]:
    """Returns whether it was killed, and the seconds that its commands took."""
    harness, seconds = scenario.harness, 0.0
    dying = [Path(__file__).with_name("dying.py"), harness.root / "syncs", fatal_sync]
    words = ["-m", "wakeline"] if fatal_sync is None else dying
    harness.command = [sys.executable, "-P", *map(str, words)]
    for _ in range(_MOST_COMMANDS):
        if (command := scenario.next_command()) is None:
            return False, seconds
        began, process = time.monotonic(), harness.spawn(*command)
        try:
            _, errors = process.communicate(timeout=max(deadline - seconds, 0))
        except subprocess.TimeoutExpired:
            errors = b""  # it may have ended by itself at this very moment
            process.kill()
            process.wait()
        seconds += time.monotonic() - began
        if process.returncode < 0:
            return True, seconds
        answered_before = b"was settled first" in errors  # by the command that was killed
        assert process.returncode in (0, 3) or answered_before, (
            f"{command}: {errors.decode()[-1500:]}"
        )
    raise AssertionError("it does not come to an end")


def _finish(scenario: Scenario, what: str) -> str | None:
    try:
        assert not _play(scenario)[0], "it hangs"
        scenario.check()
    except AssertionError as fault:
        return f"{what}: {fault or 'a check failed'}"
    return None


def _syncs(scenario: Scenario) -> list[str]:
    return (scenario.harness.root / "syncs").read_text().splitlines()


def _distinct(log: Path, cuts: list[int]) -> list[int]:
    """One cut for each way that the log can then read. A resume sees nothing else of it."""
    ways, whole = {}, log.read_bytes() if cuts else b""
    for cut in cuts:
        log.write_bytes(whole[:-cut])
        way = tuple((r.code, r.offset) if isinstance(r, Damage) else r.line for r in Reader(log))
        ways.setdefault(way, cut)
    return list(ways.values())
