"""Prints progress and damage on stderr, for the commands that use an index."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wakeline.cli import terminal
from wakeline.projections.index.base import Progress
from wakeline.projections.index.logs import Damaged

_WIDTH = 30
_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """Show a progress bar if stderr is a terminal, and erase it afterwards."""
    shown, due = "", 0.0

    def draw(done: int, total: int) -> None:
        nonlocal shown, due
        if time.monotonic() >= due:
            bar = "#" * (_WIDTH * done // total)
            shown = f"indexing [{bar:<{_WIDTH}}] {done:,}/{total:,}".ljust(len(shown))
            due = time.monotonic() + _REDRAW_SECONDS
            _overwrite(shown)

    try:
        yield draw if sys.stderr.isatty() else None
    finally:
        if shown:
            _overwrite(" " * len(shown) + "\r")


def _overwrite(text: str) -> None:
    with suppress(OSError):
        print(f"\r{text}", end="", file=sys.stderr, flush=True)


def report_damage(damage: list[Damaged]) -> int:
    """Report unreadable data, and return the exit code.

    As in `ls`, a torn tail is only a warning.
    """
    code = 0
    for path, places in damage:
        more = f", and in {len(places) - 1} more places" if len(places) > 1 else ""
        if all(place.code == "torn-tail" for place in places):
            terminal.note(f"warning: {path}: {places[0]}", "yellow")
        else:
            terminal.error(f"{path}: {places[0]}{more}")
            code = 1
    return code
