"""Each trial stops a scenario once, finishes it, and returns what went wrong, if anything.

A command that is to be killed is a fork of a process that has imported wakeline, so a random kill
hits its work and not its imports. The other commands run in this process, which costs less.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.crashes.scenarios import Scenario
from support.harness import Harness
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader

_DYING = Path(__file__).with_name("dying.py")
_MOST_COMMANDS = 14
_PATIENCE = 120  # seconds for a command
_LINGERING = 20  # seconds for which a process may outlive its host


class Point(NamedTuple):
    command: int  # from 0
    number: int  # of the stop point in that command, from 1
    in_log: bool


class Survey(NamedTuple):
    points: list[Point]
    seconds: float  # that the commands take


class Stop(NamedTuple):
    reached: bool  # Concurrency makes the number of syncs vary a little.
    whole: str | None
    cuts: int
    cut_short: list[str | None]


def survey(kind: type[Scenario], scratch: Path) -> Survey:
    """Run a scenario undisturbed, and check that it does all that it should."""
    with _scenario(kind, scratch) as scenario:
        points, seconds = [], 0.0
        for index, command in enumerate(_commands(scenario)):
            seconds += _fork(scenario, command, fatal=0).seconds
            for number, line in enumerate(_passed(scenario), 1):
                points.append(Point(index, number, line.endswith(".zstd")))
        scenario.check_complete()
        _check(scenario)
        return Survey(points, seconds)


def stop_at(kind: type[Scenario], scratch: Path, point: Point) -> Stop:
    with _scenario(kind, scratch) as scenario:
        commands = _commands(scenario)
        for command in islice(commands, point.command):
            _run(scenario, command)
        command = next(commands, [])
        if not (command and _fork(scenario, command, point.number).killed):
            return Stop(False, None, 0, [])
        size, _, name = _passed(scenario)[-1].partition(" ")
        root, log = scenario.harness.root, Path(name)
        what = f"`{command[0]}` at {point.command}.{point.number}, {log.relative_to(root)}"
        if left := _end_processes(root):  # No resume has had the chance to stop them.
            return Stop(True, f"{what}: these outlived their host: {left}", 0, [])
        saved = shutil.copytree(root, root.with_name("saved"), symlinks=True)
        cuts = list(range(1, int(size) + 1)) if log.suffix == ".zstd" else []
        faults = [_finish(scenario, what)]
        for cut in _distinct(saved / log.relative_to(root), cuts):
            shutil.rmtree(root)
            shutil.copytree(saved, root, symlinks=True)
            log.write_bytes(log.read_bytes()[:-cut])
            faults.append(_finish(scenario, f"{what} less {cut} bytes"))
        return Stop(True, faults[0], len(cuts), faults[1:])


def kill(kind: type[Scenario], scratch: Path, after: float) -> str | None:
    """If it is over by then, the next try is a little earlier: every trial has a real kill."""
    while True:
        with _scenario(kind, scratch) as scenario:
            left = after
            for command in _commands(scenario):
                ran = _fork(scenario, command, timeout=left)
                if ran.killed:
                    return _finish(scenario, f"`{command[0]}` killed after {left:.3f} s")
                left = max(left - ran.seconds, 0)
        after *= 0.8


@contextmanager
def _scenario(kind: type[Scenario], scratch: Path) -> Iterator[Scenario]:
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        Harness(Path(folder, "live")) as harness,
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),  # of torn tails
    ):
        try:
            yield kind(harness)
        finally:
            _end_processes(harness.root, patience=0)


def _commands(scenario: Scenario) -> Iterator[list[str]]:
    scenario.commands_ended = 0
    for given in count():
        if (command := scenario.next_command()) is None:
            return
        assert given < _MOST_COMMANDS, f"it does not come to an end, and asks for {command} again"
        yield command
        scenario.commands_ended += 1


def _run(scenario: Scenario, command: list[str]) -> None:
    ran = scenario.harness.cli(*command, expect=None)
    _check_exit(command, ran.code, ran.stderr)


class _Ran(NamedTuple):
    killed: bool
    seconds: float


def _fork(
    scenario: Scenario, command: list[str], fatal: int | None = None, timeout: float = _PATIENCE
) -> _Ran:
    """Run a command in a fork. With `fatal`, it records its stop points and dies at that one."""
    harness = scenario.harness
    if fatal is None:
        process = harness.spawn(*command)
    else:
        process = harness.spawn(harness.root / "points", fatal, *command, program=_DYING)
    began = time.monotonic()
    try:
        errors = process.communicate(timeout=timeout)[1].decode()
    except subprocess.TimeoutExpired:
        process.kill()  # It may have ended by itself at this very moment.
        assert timeout < _PATIENCE, f"{command} hangs"
        errors = ""
    killed = process.wait() == -signal.SIGKILL
    if not killed:
        _check_exit(command, process.returncode, errors)
    return _Ran(killed, time.monotonic() - began)


def _check_exit(command: list[str], code: int, errors: str) -> None:
    was_answered = "was settled first" in errors  # by the command that was killed
    assert code in (0, 3) or was_answered, f"{command} exits with {code}: {errors[-1500:]}"


def _finish(scenario: Scenario, what: str) -> str | None:
    try:
        for command in _commands(scenario):
            _run(scenario, command)
        _check(scenario)
    except Exception as fault:  # A check that cannot even find its calls has found a fault too.
        return f"{what}: {fault!r} at `{traceback.extract_tb(fault.__traceback__)[-1].line}`"
    return None


def _check(scenario: Scenario) -> None:
    left = _end_processes(scenario.harness.root)
    assert not left, f"these were left behind: {left}"
    scenario.check()


def _passed(scenario: Scenario) -> list[str]:
    return (scenario.harness.root / "points").read_text().splitlines()


def _end_processes(root: Path, patience: float = _LINGERING) -> list[str]:
    """Wait for the processes that work in a trial's folder. Kill and name those that stay."""
    deadline = time.monotonic() + patience
    while (found := dict(_processes(root))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for pid in found:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return list(found.values())


def _processes(root: Path) -> Iterator[tuple[int, str]]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd").startswith(f"{root}/"):
                yield int(pid), Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")[:200]


def _distinct(log: Path, cuts: list[int]) -> list[int]:
    """One cut for each way that the log can then read. A resume sees nothing else of it."""
    if not cuts:
        return []
    ways, whole = {}, log.read_bytes()
    for cut in cuts:
        os.truncate(log, len(whole) - cut)
        way = tuple((r.code, r.offset) if isinstance(r, Damage) else r.line for r in Reader(log))
        ways.setdefault(way, cut)
    log.write_bytes(whole)
    return list(ways.values())
