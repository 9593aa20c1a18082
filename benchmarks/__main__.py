"""`python -m benchmarks [SUITE...]` prints a Markdown table, and exits 1 if a target is missed."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.figures import HEADING

SUITES = (
    "running",
    "snapshots",
    "reading",
    "long_sessions",
    "searching",
    "finding",
    "serving",
    "waiting",
    "dashboard",
    "masking",
    "crashes",
    "fuzzing",
)


def main() -> int:
    names = sys.argv[1:] or list(SUITES)
    if unknown := set(names) - set(SUITES):
        sys.exit(f"no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    print(HEADING)
    missed = False
    for name in names:
        # /tmp may live in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(prefix="wakeline-bench-", dir="/var/tmp") as scratch:
            for figure in import_module(f"benchmarks.{name}").measure(Path(scratch)):
                print(figure, flush=True)
                missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
