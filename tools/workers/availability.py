"""Checks whether workers can run on this machine."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wakeline.tools.system.sandbox.program import which
from wakeline.tools.workers import terminal


def troubles(names: Sequence[str], workspace: Path) -> Iterator[str]:
    if cause := terminal.trouble():
        yield f"workers cannot run: {cause}"
    if missing := [name for name in names if not which(name, workspace)]:
        yield f"workers not found on the PATH: {', '.join(missing)}; see `workers.allow`"
