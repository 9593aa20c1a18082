"""The `grep` and `glob` tools in a large repository, against the same ripgrep run by hand."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, cost_of
from benchmarks.model import Call, InstantModel
from benchmarks.runtimes import OURS
from wakeline.tools.system import ripgrep

FILES = 100_000
ROUNDS = 5
STEPS = 3
TARGET = 1.3
_SUFFIXES = ("py", "ts", "md", "json")
_LOOK_BEHIND = r"(?<=def )rare_\w+"
# Each has the tool's call, and ripgrep's arguments for the same search.
SEARCHES: dict[str, tuple[Call, list[str]]] = {
    "`grep` for a rare name": (("grep", {"pattern": "rare_name"}), ["-n", "rare_name"]),
    "`grep` with 5,000 matches": (("grep", {"pattern": "TODO"}), ["-n", "TODO"]),
    "`grep` with a look-behind": (("grep", {"pattern": _LOOK_BEHIND}), ["-nP", _LOOK_BEHIND]),
    "`glob` for one name": (("glob", {"pattern": "f500.py"}), ["--files", "-g", "f500.py"]),
    "`glob` with 25,000 matches": (("glob", {"pattern": "*.py"}), ["--files", "-g", "*.py"]),
}


def measure(scratch: Path) -> Iterator[Figure]:
    work, env = scratch / "work", {"HOME": str(scratch), "PATH": os.defpath}
    make_project(work)
    (scratch / ".wakeline").mkdir()
    (scratch / ".wakeline" / "config.yaml").write_text("snapshots: false\n")
    for name, (call, arguments) in SEARCHES.items():
        peer = [str(ripgrep.program()), "--hidden", "--glob=!.git", *arguments]
        found = subprocess.check_output(peer, cwd=work, env=env, stdin=subprocess.DEVNULL)
        first, later, theirs = [], [], []
        for _ in range(ROUNDS):
            steps = _steps(call, work, env, min(found.decode().splitlines()))
            first.append(steps[0])
            later += steps[1:]
            theirs += [cost_of(peer, work, env).seconds * 1000 for _ in range(STEPS)]
        label = f"{name}, {FILES:,} files"
        yield Figure(label, "ms", median(later), "ripgrep", median(theirs), TARGET)
        label = "The same, as a session's first step"
        yield Figure(label, "ms", median(first), "ripgrep", median(theirs), None)


def make_project(work: Path) -> None:
    """Track files of 4 kB, 20 to a folder."""
    seeded = random.Random(FILES)
    words = ["".join(seeded.choices("abcdefghijklmnop", k=7)) for _ in range(3000)]
    lines = [" ".join(seeded.choices(words, k=5)) + "\n" for _ in range(10_000)]
    for number in range(FILES):
        path = work / f"p{number // 1000}/m{number // 20 % 50}/f{number}.{_SUFFIXES[number % 4]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = "".join(seeded.choices(lines, k=100))
        text += "# TODO\n" if number % 20 == 0 else ""
        text += "def rare_name():\n" if number % 10_000 == 0 else ""
        path.write_text(text)
    (work / ".gitignore").write_text("build/\nnode_modules/\n*.log\n")
    for arguments in (["init", "--quiet"], ["add", "--all"]):
        subprocess.run(["git", *arguments], cwd=work, env={"PATH": os.defpath}, check=True)


def _steps(call: Call, work: Path, env: dict[str, str], expected: str) -> list[float]:
    """Return the milliseconds of each step of a session that repeats one call."""
    with InstantModel([call] * STEPS, OURS.dialect) as model:
        command, own = OURS.launch(model.url, Path(env["HOME"]))
        cost_of(command, work, own | env)
    if json.dumps(expected)[1:-1].encode() not in model.last_body:
        sys.exit(f"{call} did not find {expected}")
    return model.overheads
