"""`python -m benchmarks [--record] [SUITE...]` prints tables, and exits 1 at a missed target.

With `--record`, the tables also replace those in docs/internals/benchmarks.md.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.figures import HEADING
from benchmarks.page import PAGE, SECTIONS, with_table


def main() -> int:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))  # Some suites use their `support`.
    records = "--record" in sys.argv
    suites = [suite for own in SECTIONS.values() for suite in own]
    names = {name for name in sys.argv[1:] if name != "--record"} or set(suites)
    if unknown := names - set(suites):
        sys.exit(f"no suite {unknown.pop()}; choose from {', '.join(suites)}")
    missed = False
    for section, own in SECTIONS.items():
        if names.isdisjoint(own):
            continue
        print(f"\n## {section}\n\n{HEADING}")
        rows = []
        # A table is recorded whole, so that it never mixes the rows of two runs.
        for name in (name for name in own if records or name in names):
            # /tmp may live in memory, where a sync costs nothing.
            with tempfile.TemporaryDirectory(prefix="wakeline-bench-", dir="/var/tmp") as scratch:
                for figure in import_module(f"benchmarks.{name}").measure(Path(scratch)):
                    print(figure, flush=True)
                    rows.append(str(figure).partition("\n")[0])
                    missed |= not figure.met
        if records:
            PAGE.write_text(with_table(PAGE.read_text("utf-8"), section, rows), "utf-8")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
