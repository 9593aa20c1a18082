"""What snapshots add to a step and to a session's start, against `git status` in that project."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, cost_of
from benchmarks.model import Call, InstantModel
from benchmarks.runtimes import OURS
from wakeline.tools.system.snapshots.repository import Repository
from wakeline.tools.system.snapshots.scanner import Scanner

SIZES = (3_000, 50_000)
ROUNDS = 5
STEPS = 12
_STATUS = "`git status`"


def measure(scratch: Path) -> Iterator[Figure]:
    for size in SIZES:
        yield from _in_project(scratch / str(size), size)


def _in_project(scratch: Path, size: int) -> Iterator[Figure]:
    work, names = scratch / "work", _make_project(scratch / "work", size)
    plain = _git(work, "add", "-A", GIT_INDEX_FILE=str(scratch / "index"), **_empty_store(scratch))
    first = _first_snapshot(scratch / "first", work)
    yield Figure(f"First snapshot, {size:,} files", "ms", first, "`git add -A`", plain, None)
    kinds: dict[str, tuple[list[Call], float | None]] = {
        "a `read` step": ([("read", {"file_path": name}) for name in names], None),
        "a `write` step": ([("write", {"file_path": n, "content": "x"}) for n in names], 2.5),
        "a writing command": ([("bash", {"command": f"echo x >> {n}"}) for n in names], 2.5),
    }
    for kind, (calls, target) in kinds.items():
        added, status = [], []
        for _ in range(ROUNDS):
            # The first step also waits for the session's first snapshot.
            off, on = (median(_session(scratch, calls, is_on)[1][1:]) for is_on in (False, True))
            added.append(on - off)
            status += [_git(work, "status") for _ in range(3)]
        yield Figure(
            f"Added to {kind}, {size:,} files", "ms", median(added), _STATUS, median(status), target
        )
    starts, status = [], []
    for _ in range(3 * ROUNDS):
        off, on = (_session(scratch, [], is_on)[0] for is_on in (False, True))
        starts.append(on - off)
        status.append(_git(work, "status"))
    name = f"Added to a session in a known project, {size:,} files"
    yield Figure(name, "ms", median(starts), _STATUS, median(status), 3)


def _make_project(work: Path, size: int) -> list[str]:
    """Commit files of 4 kB, 20 to a folder, and return a few of their names."""
    seeded = random.Random(size)
    words = ["".join(seeded.choices("abcdefghijklmnop", k=7)) for _ in range(3000)]
    names = [f"p{number // 1000}/m{number // 20 % 50}/f{number}.py" for number in range(size)]
    for name in names:
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(" ".join(seeded.choices(words, k=500)))
    time.sleep(1)  # Git reads every file that is as new as its index, which would slow its status.
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.invalid")
    _git(work, "init")
    _git(work, "add", "-A")
    _git(work, *identity, "-c", "gc.auto=0", "commit", "-m", "Start")
    _git(work, "repack", "-ad", "--window=0")
    return seeded.sample(names, STEPS)


def _empty_store(scratch: Path) -> dict[str, str]:
    (scratch / "objects").mkdir()
    return {"GIT_OBJECT_DIRECTORY": str(scratch / "objects")}


def _git(work: Path, *arguments: str, **env: str) -> float:
    began, env = time.perf_counter(), env | {"PATH": os.defpath}
    subprocess.run(["git", *arguments], cwd=work, env=env, check=True, capture_output=True)
    return (time.perf_counter() - began) * 1000


def _first_snapshot(home: Path, work: Path) -> float:
    began = time.perf_counter()
    with closing(Scanner(Repository(home / "snapshots" / "first"), work, home)) as scanner:
        scanner.open()
    return (time.perf_counter() - began) * 1000


def _session(scratch: Path, calls: Sequence[Call], is_on: bool) -> tuple[float, list[float]]:
    """Returns the milliseconds of the whole session, and those of each step."""
    home, work = scratch / f"home-{is_on}", scratch / "work"
    (home / ".wakeline").mkdir(parents=True, exist_ok=True)
    (home / ".wakeline" / "config.yaml").write_text(f"snapshots: {str(is_on).lower()}\n")
    with InstantModel(calls, OURS.dialect) as model:
        command, env = OURS.launch(model.url, home)
        env |= {"HOME": str(home), "PATH": os.defpath}
        cost = cost_of(command, work, env)
    if calls and calls[0][0] != "read":
        if is_on:
            stat = [command[0], "changes", "--stat"]
            shown = subprocess.run(stat, cwd=work, env=env, capture_output=True, text=True).stdout
            if f"{len(calls)} files changed" not in shown:
                sys.exit(f"the session's changes were not recorded: {shown}")
        _git(work, "checkout", "--", ".")
    return cost.seconds * 1000, model.overheads
