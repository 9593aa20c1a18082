"""Prints the results of `import`."""

from collections import Counter
from collections.abc import Iterable

from wakeline.cli import terminal
from wakeline.replay.importer import Copied


def report(copies: Iterable[Copied], as_json: bool) -> int:
    done = []
    for copy in copies:
        done.append(copy)
        if not as_json and copy.outcome in ("imported", "updated"):
            terminal.out(f"{copy.outcome} {copy.id}")
        for problem in copy.problems:
            terminal.note(f"warning: {copy.source}: {problem}", "yellow")
    totals = Counter(copy.outcome for copy in done)
    terminal.note(", ".join(f"{n} {name}" for name, n in totals.items()) or "nothing found", "dim")
    if as_json:
        terminal.print_json(done)
    return int(any(copy.problems for copy in done))
