"""Holds a measurement with its point of comparison, and measures a process."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

HEADING = "| Measure | wakeline | Compared with | Ratio | Target | |\n|---|---|---|---|---|---|"
WAKELINE = str(Path(sys.executable).with_name("wakeline"))


class Figure(NamedTuple):
    name: str
    unit: str
    ours: float
    peer_name: str
    peer: float
    at_most: float | None  # the target for ours / peer, if there is one

    @property
    def met(self) -> bool:
        return self.at_most is None or self.ours / self.peer <= self.at_most

    def __str__(self) -> str:
        cells = (
            self.name,
            f"{_digits(self.ours)} {self.unit}",
            f"{self.peer_name}: {_digits(self.peer)} {self.unit}",
            f"{self.ours / self.peer:.3f}",
            f"≤ {self.at_most:g}" if self.at_most else "none",
            ("met" if self.met else "MISSED") if self.at_most else "",
        )
        return f"| {' | '.join(cells)} |"


class Tally(NamedTuple):
    """A count of trials. The target is met only if none of them failed."""

    name: str
    trials: int
    faults: list[str]

    @property
    def met(self) -> bool:
        return self.trials > 0 and not self.faults

    def __str__(self) -> str:
        verdict = "met" if self.met else "MISSED"
        row = (
            f"| {self.name} | {len(self.faults)} faults | {self.trials} trials | | 0 | {verdict} |"
        )
        return "\n".join([row, *self.faults])


class Share(NamedTuple):
    """A count out of a total, which has no target."""

    name: str
    part: int
    total: int
    met: bool = True

    def __str__(self) -> str:
        percent = _digits(100 * self.part / self.total)
        return f"| {self.name} | {percent}% | {self.part:,} of {self.total:,} | | none | |"


class Amount(NamedTuple):
    """A measurement that has nothing to be compared with."""

    name: str
    unit: str
    value: float
    met: bool = True

    def __str__(self) -> str:
        return f"| {self.name} | {_digits(self.value)} {self.unit} | | | none | |"


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


# Linux counts the memory of a parent in its child's peak, so the parent has to be a small one.
_METER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
began = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1000)
sys.exit(bool(status))
"""


def cost_of(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> Cost:
    metered = [sys.executable, "-IS", "-c", _METER, *command]
    with tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        done = subprocess.run(metered, cwd=cwd, env=env, **streams)
        if done.returncode:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()[-2000:].decode(errors='replace')}")
    return Cost(*map(float, done.stdout.split()))
