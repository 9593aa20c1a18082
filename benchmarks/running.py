"""Start-up, step overhead and memory, with wakeline and its peers in turn against one model."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.figures import Cost, Figure, cost_of
from benchmarks.model import Call, InstantModel
from benchmarks.runtimes import CLAUDE, CODEX, DSH, OURS, Runtime, without_snapshots

ROUNDS = 5
STEPS = 200
_ALL = (OURS, DSH, CLAUDE, CODEX)


class Run(NamedTuple):
    cost: Cost
    overheads: list[float]


def measure(scratch: Path) -> Iterator[Figure]:
    subprocess.run(["git", "init", "--quiet", scratch / "work"], check=True)
    files = [scratch / "work" / f"file_{step}.py" for step in range(STEPS)]
    for step, file in enumerate(files):
        file.write_text("".join(f"value_{step}_{line} = {line}\n" for line in range(20)))
    for runtime in _ALL:  # they fill caches on their first run
        _run(runtime, scratch, [])

    ours, *peers = _in_turn(_ALL, scratch, lambda _: [])
    for peer, runs, target in zip(_ALL[1:], peers, (1 / 5, 1, None), strict=True):
        name = "Start to exit, one step"
        yield Figure(name, "s", _seconds(ours), peer.name, _seconds(runs), target)
    yield Figure("Peak memory, one step", "MB", _memory(ours), "dsh", _memory(peers[0]), 1 / 5)

    ours, *peers = _in_turn(_ALL, scratch, lambda runtime: [runtime.read(file) for file in files])
    for peer, runs, target in zip(_ALL[1:], peers, (0.08, None, None), strict=True):
        name = "Overhead of a `read` step"
        yield Figure(name, "ms", _overhead(ours), peer.name, _overhead(runs), target)
    name = f"Peak memory, {STEPS} steps"
    yield Figure(name, "MB", _memory(ours), "dsh", _memory(peers[0]), 1 / 5)
    first, last = _overhead(ours, slice(20)), _overhead(ours, slice(-20, None))
    yield Figure(f"Last 20 of {STEPS} steps", "ms", last, "its first 20", first, 1.3)

    yield from _commands(scratch, files[:50])


def _commands(scratch: Path, files: list[Path]) -> Iterator[Figure]:
    """The command is `sed`, which may write for all that wakeline knows. `cat` gets no snapshot."""
    runtimes = (without_snapshots(OURS), OURS, DSH, CLAUDE)
    lines = [f"sed -n p {file.name}" for file in files]
    off, on, dsh, claude = _in_turn(runtimes, scratch, lambda one: list(map(one.bash, lines)))
    for runs, what, targets in ((off, "without", (1 / 4, 1 / 2)), (on, "with", (1, 1))):
        name = f"Overhead of a sandboxed `bash` step, {what} snapshots"
        for peer, theirs, target in zip((DSH, CLAUDE), (dsh, claude), targets, strict=True):
            peer_name = f"{peer.name}, unsandboxed"
            yield Figure(name, "ms", _overhead(runs), peer_name, _overhead(theirs), target)


def _seconds(runs: list[Run]) -> float:
    return median(run.cost.seconds for run in runs)


def _memory(runs: list[Run]) -> float:
    return median(run.cost.megabytes for run in runs)


def _overhead(runs: list[Run], steps: slice = slice(None)) -> float:
    return median(overhead for run in runs for overhead in run.overheads[steps])


def _in_turn(
    runtimes: Sequence[Runtime], scratch: Path, calls: Callable[[Runtime], Sequence[Call]]
) -> list[list[Run]]:
    runs = [_run(each, scratch, calls(each)) for _ in range(ROUNDS) for each in runtimes]
    return [runs[index :: len(runtimes)] for index in range(len(runtimes))]


def _run(runtime: Runtime, scratch: Path, calls: Sequence[Call]) -> Run:
    """Run a session. The Nth call must show the Nth file, since a failing tool is fast too."""
    home = scratch / runtime.name
    home.mkdir(exist_ok=True)
    with InstantModel(calls, runtime.dialect) as model:
        command, env = runtime.launch(model.url, home)
        cost = cost_of(command, scratch / "work", env | {"HOME": str(home), "PATH": os.defpath})
    shown = not calls or b"value_%d_19" % (len(calls) - 1) in model.last_body
    if len(model.received) != len(calls) + 1 or not shown:
        sys.exit(f"{runtime.name} did not do the work: {model.last_body[-500:]!r}")
    return Run(cost, model.overheads)
