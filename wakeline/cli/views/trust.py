"""Shows the project files that were trusted, with what each defines."""

import os
from pathlib import Path

from wakeline.cli import terminal
from wakeline.runtime.config import descriptions
from wakeline.runtime.config.sources import Source


def report(
    files: list[Path], sources: list[Source], dry_run: bool, json: bool, root: Path | None = None
) -> None:
    """With `root`, files are named from there."""

    def name(path: Path) -> str:
        return os.path.relpath(path, root) if root else str(path)

    defined = {one.path: list(descriptions.of(one)) for one in sources if not one.inactive}
    for source in (source for source in sources if source.inactive):
        terminal.note(f"skipped {name(source.path)} ({source.inactive})", "yellow")
    if json:
        listing = {name(path): rows for path, rows in defined.items()}
        terminal.print_json({"files": list(map(name, files)), "defines": listing})
        return
    for path in files:
        terminal.out(f"{'would trust' if dry_run else 'trusted'} {name(path)}")
        terminal.out_lines((f"  {row}".replace("\n", r"\n"), None) for row in defined.get(path, ()))
    if not files:
        terminal.out("no project files to trust")
    if any(source.servers for source in sources):
        terminal.note("an MCP server runs outside the sandbox, with your rights", "yellow")
