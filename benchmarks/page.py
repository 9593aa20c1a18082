"""Which suites fill which table of the benchmarks page, and how a table is replaced there."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.figures import HEADING

PAGE = Path(__file__).parents[1] / "docs" / "internals" / "benchmarks.md"
SECTIONS = {
    "Running": ("running",),
    "Snapshots": ("snapshots",),
    "Reading": ("reading",),
    "Long sessions": ("long_sessions",),
    "Searching": ("searching",),
    "Other agents' histories": ("histories",),
    "Ten times the history": ("tenfold",),
    "Finding files": ("finding",),
    "Serving": ("serving", "dashboard"),
    "A large server": ("waiting",),
    "A fleet": ("fleet",),
    "Masking": ("masking",),
    "Crashes": ("crashes",),
    "Fuzzing": ("fuzzing",),
}


def table_of(page: str, section: str) -> range:
    """Return the place of a section's rows in the page."""
    opening = f"\n## {section}\n\n{HEADING}\n"
    start = page.index(opening) + len(opening)
    return range(start, (page + "\n").index("\n\n", start))


def with_table(page: str, section: str, rows: Sequence[str]) -> str:
    old = table_of(page, section)
    return page[: old.start] + "\n".join(rows) + page[old.stop :]
