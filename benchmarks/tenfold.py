"""How the first `usage` and `search` grow with ten times the history. It needs 8 GB of disk."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.claude_history import write_history
from benchmarks.figures import Figure
from benchmarks.histories import MEGABYTES, SEARCH, USAGE, first_with_memory

_IN_PROPORTION = 12  # This is ten times, with a fifth for the variation between runs.
_MEMORY = 200


def measure(scratch: Path) -> Iterator[Figure]:
    small, large = (_costs(scratch / "home", size) for size in (MEGABYTES, 10 * MEGABYTES))
    for name, (seconds, megabytes) in large.items():
        label, before = f"first `{name} --all`, {10 * MEGABYTES:,} MB", small[name][0]
        yield Figure(f"Time of a {label}", "s", seconds, f"{MEGABYTES} MB", before, _IN_PROPORTION)
        yield Figure(f"Peak memory of a {label}", "MB", megabytes, "the limit", _MEMORY, 1)


def _costs(home: Path, megabytes: int) -> dict[str, tuple[float, float]]:
    write_history(home, megabytes)
    os.sync()
    found = {command[1]: first_with_memory(command, home) for command in (USAGE, SEARCH)}
    shutil.rmtree(home)
    return found
